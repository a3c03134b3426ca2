title: Does the claim follow from the text?
# SuperGLUE has the same rows, under other column names.
data:
  repo: nyu-mll/glue
  config: rte
  split: validation
  original: [RTE/dev.tsv, RTE/val.jsonl]
  size: 277
test_data: {repo: nyu-mll/glue, config: rte, split: test, original: [RTE/test.tsv, RTE/test.jsonl]}
columns: {premise: sentence1, hypothesis: sentence2}
fields: [sentence1, sentence2]
labels: [entailment, not_entailment]
metrics: [accuracy]

templates:
  default:
    version: 2
    instruction:
      - Given the text, is each claim {{ answers.entailment }} or {{ answers.not_entailment }}?
      - >-
        Decide whether the second statement follows from the first. Reply with
        {{ answers.entailment }} or {{ answers.not_entailment }} only.
      - >-
        You are a fact checker. Say {{ answers.entailment }} if the source supports the statement,
        and {{ answers.not_entailment }} if it does not.
      - >-
        going only by the first text, does the second one hold? {{ answers.entailment }} or
        {{ answers.not_entailment }}
      - >-
        Task: textual entailment. Labels: {{ answers.entailment }} (entailed),
        {{ answers.not_entailment }} (not entailed).
      - >-
        Suppose that the passage is accurate. Please answer {{ answers.entailment }} if we can
        infer the sentence after it, or else {{ answers.not_entailment }}.
    example:
      - |-
        Text: {{ sentence1 | trim }}
        Claim: {{ sentence2 | trim }}
      - |-
        Premise: {{ sentence1 | trim }}
        Hypothesis: {{ sentence2 | trim }}
        Does it follow?
      - |-
        "{{ sentence1 | trim }}"
        Can we conclude this? "{{ sentence2 | trim }}"
    answers:
      - {entailment: "true", not_entailment: "false"}
      - {entailment: "Yes", not_entailment: "No"}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: "{{ sentence1 }}\nQuestion: {{ sentence2 }} True or False?"
    answers: {entailment: "True", not_entailment: "False"}
  partial-input: {like: default, hide: [sentence1]}
  t5:
    chat: false
    zero_shot: true
    cue: ""
    example: "rte sentence1: {{ sentence1 }} sentence2: {{ sentence2 }}"

worked_examples:
  labelled_by: model
  rows:
    - sentence1: The dairy, founded in Leeds in 1962, now exports cheese to twelve countries.
      sentence2: The dairy sells cheese abroad.
      label: entailment
    - sentence1: The minister had planned to visit the flooded region but cancelled the trip.
      sentence2: The minister visited the flooded region.
      label: not_entailment
    - sentence1: A painting stolen from an Oslo gallery was found in a barn in Sweden.
      sentence2: A painting was stolen from a barn.
      label: not_entailment
    - sentence1: Rescuers pulled all five miners out alive on Sunday, two days after the collapse.
      sentence2: The miners survived the collapse.
      label: entailment
    - sentence1: The university's new telescope will begin its survey next year.
      sentence2: The new telescope has discovered a planet.
      label: not_entailment
    - sentence1: The author's widow has given his letters to the national library.
      sentence2: The author is dead.
      label: entailment
    - sentence1: Wheat prices doubled after drought ruined the harvest.
      sentence2: Drought damaged the wheat crop.
      label: entailment
    - sentence1: The club's coach denied reports that its captain would be sold.
      sentence2: The club has sold its captain.
      label: not_entailment
