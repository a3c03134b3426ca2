title: Do two news sentences mean the same?
data:
  repo: nyu-mll/glue
  config: mrpc
  split: validation
  original: MRPC/dev.tsv
  size: 408
test_data: {repo: nyu-mll/glue, config: mrpc, split: test, original: MRPC/test.tsv}
columns: {"#1 string": sentence1, "#2 string": sentence2, quality: label}
fields: [sentence1, sentence2]
labels: [not_equivalent, equivalent]
metrics: [accuracy, f1]

templates:
  default:
    version: 2
    instruction:
      - >-
        Is the meaning of the two sentences the {{ answers.equivalent }}, or
        {{ answers.not_equivalent }}?
      - >-
        Compare what the two sentences say. Reply {{ answers.equivalent }} if they are paraphrases,
        and {{ answers.not_equivalent }} if not.
      - >-
        You are a news editor. Answer {{ answers.equivalent }} if two sentences report one fact,
        and {{ answers.not_equivalent }} otherwise.
      - >-
        do these mean about the same? answer {{ answers.equivalent }} or
        {{ answers.not_equivalent }}
      - >-
        Task: paraphrase detection. Labels: {{ answers.equivalent }} (a paraphrase),
        {{ answers.not_equivalent }} (not one).
      - >-
        I am removing repeats from a news feed. Please say {{ answers.equivalent }} if one sentence
        could replace the other, or else {{ answers.not_equivalent }}.
    example:
      - |-
        Sentence 1: {{ sentence1 | trim }}
        Sentence 2: {{ sentence2 | trim }}
      - |-
        A: {{ sentence1 | trim }}
        B: {{ sentence2 | trim }}
        How do their meanings compare?
      - |-
        "{{ sentence1 | trim }}"
        "{{ sentence2 | trim }}"
        Verdict?
    answers:
      - {not_equivalent: different, equivalent: same}
      - {not_equivalent: Different, equivalent: Same}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: |-
      Sentence 1: {{ sentence1 }}
      Sentence 2: {{ sentence2 }}
      Question: Do both sentences mean the same thing?
    answers: {not_equivalent: "no", equivalent: "yes"}
  partial-input: {like: default, hide: [sentence1]}
  t5:
    chat: false
    zero_shot: true
    cue: ""
    example: "mrpc sentence1: {{ sentence1 }} sentence2: {{ sentence2 }}"

# As in MRPC, a pair that differs in a detail still counts as the same.
worked_examples:
  labelled_by: model
  rows:
    - sentence1: The airline said it would cut 400 jobs by March , mostly at its northern base .
      sentence2: By March , about 400 jobs will go , the struggling airline announced on Tuesday .
      label: equivalent
    - sentence1: The mayor opened the new bridge on Friday .
      sentence2: The mayor said the new bridge had cost twice its budget .
      label: not_equivalent
    - sentence1: No one was hurt in the fire , which began shortly after midnight , officials said .
      sentence2: Officials reported no injuries from the overnight blaze at the warehouse .
      label: equivalent
    - sentence1: Shares of the company rose 3 percent in early trading .
      sentence2: Shares of the company closed down 8 percent after a profit warning .
      label: not_equivalent
    - sentence1: Researchers found that the drug lowered the risk of stroke by nearly a third .
      sentence2: The drug made strokes 30 percent less likely , according to the study .
      label: equivalent
    - sentence1: The union will vote on the offer next week .
      sentence2: The union has about 9000 members at three plants .
      label: not_equivalent
    - sentence1: '" We expect a better second half , " the chief executive told analysts .'
      sentence2: Its chief said the company expects the second half of the year to be better .
      label: equivalent
    - sentence1: The storm left thousands of homes without power on Monday .
      sentence2: More than 5000 households in the county lost electricity in Monday 's storm .
      label: equivalent
