title: Does the sentence answer the question?
data:
  repo: nyu-mll/glue
  config: qnli
  split: validation
  original: QNLI/dev.tsv
  size: 5463
test_data: {repo: nyu-mll/glue, config: qnli, split: test, original: QNLI/test.tsv}
fields: [question, sentence]
labels: [entailment, not_entailment]
metrics: [accuracy]

templates:
  default:
    version: 2
    instruction:
      - >-
        Does the sentence contain the answer to the question? Answer {{ answers.entailment }} or
        {{ answers.not_entailment }}.
      - >-
        Decide whether the text gives enough information to answer the question. Reply with
        {{ answers.entailment }} or {{ answers.not_entailment }} only.
      - >-
        You rank search results. Say {{ answers.entailment }} if the snippet answers the query, and
        {{ answers.not_entailment }} if it does not.
      - does this answer the question? {{ answers.entailment }} or {{ answers.not_entailment }}
      - >-
        Task: answer sentence selection. Labels: {{ answers.entailment }} (has the answer),
        {{ answers.not_entailment }} (does not).
      - >-
        I am looking something up. Please say {{ answers.entailment }} if the line that I found
        tells me what I asked, or else {{ answers.not_entailment }}.
    example:
      - |-
        Question: {{ question | trim }}
        Sentence: {{ sentence | trim }}
        Is it answered?
      - |-
        Context: {{ sentence | trim }}
        Question: {{ question | trim }}
        Does the context answer it?
      - |-
        Q: {{ question | trim }}
        Found: "{{ sentence | trim }}"
        Contains the answer?
    answers:
      - {entailment: "Yes", not_entailment: "No"}
      - {entailment: "true", not_entailment: "false"}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: "{{ question }}\n{{ sentence }}\nQuestion: Does this response answer the question?"
    answers: {entailment: "yes", not_entailment: "no"}
  partial-input: {like: default, hide: [question]}
  t5:
    chat: false
    zero_shot: true
    cue: ""
    example: "qnli question: {{ question }} sentence: {{ sentence }}"

# The unanswered ones share words with their question, so that overlap alone does not mean Yes.
worked_examples:
  labelled_by: model
  rows:
    - question: Who designed the town hall?
      sentence: >-
        The town hall was designed to seat six hundred people and stands on the north side of the square.
      label: not_entailment
    - question: When was the canal opened?
      sentence: After nine years of digging, the canal was opened in 1832.
      label: entailment
    - question: How many moons does Mars have?
      sentence: The moons of Mars were discovered by an American astronomer.
      label: not_entailment
    - question: Why was the railway closed?
      sentence: Before it was closed, the railway had six stations and carried mostly slate.
      label: not_entailment
    - question: What do giant pandas mostly eat?
      sentence: Bamboo makes up nearly all of what giant pandas eat.
      label: entailment
    - question: In what year did the university admit its first women?
      sentence: The university now admits more women than men, and most of them live on campus.
      label: not_entailment
    - question: Where was the treaty signed?
      sentence: The two kings met at Lisbon, where the treaty was signed.
      label: entailment
    - question: Which metal is mixed with copper to make bronze?
      sentence: Early smiths mixed tin with molten copper to make bronze.
      label: entailment
    - question: How long did the siege last?
      sentence: Many of the town's records were lost during the last weeks of the siege.
      label: not_entailment
    - question: What language is spoken on the island?
      sentence: >-
        The island has been inhabited since the ninth century by people who speak of it as the Rock.
      label: not_entailment
