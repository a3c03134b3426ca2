title: Does the claim read the pronoun correctly?
data:
  repo: nyu-mll/glue
  config: wnli
  split: validation
  original: WNLI/dev.tsv
  size: 71
test_data: {repo: nyu-mll/glue, config: wnli, split: test, original: WNLI/test.tsv}
fields: [sentence1, sentence2]
# The opposite order to RTE and QNLI.
labels: [not_entailment, entailment]
metrics: [accuracy]

templates:
  default:
    version: 1
    instruction:
      - >-
        Work out what the pronoun in the text refers to. Is the claim true? Answer
        {{ answers.entailment }} or {{ answers.not_entailment }}.
      - >-
        Decide whether the second sentence follows from the first. Reply with
        {{ answers.entailment }} or {{ answers.not_entailment }} only.
      - >-
        You are a careful reader. Say {{ answers.entailment }} if the statement reads the pronoun
        rightly, and {{ answers.not_entailment }} if not.
      - >-
        is the second sentence what the first one means? {{ answers.entailment }} or
        {{ answers.not_entailment }}
      - >-
        Task: pronoun resolution. Labels: {{ answers.entailment }} (the right referent),
        {{ answers.not_entailment }} (the wrong one).
      - >-
        Use common sense to tell who or what is meant. Please answer {{ answers.entailment }} if
        the claim has it right, or else {{ answers.not_entailment }}.
    example:
      - |-
        Text: {{ sentence1 | trim }}
        Claim: {{ sentence2 | trim }}
        True?
      - |-
        Premise: {{ sentence1 | trim }}
        Hypothesis: {{ sentence2 | trim }}
        Does it follow?
      - |-
        "{{ sentence1 | trim }}"
        Can we conclude this? "{{ sentence2 | trim }}"
    answers:
      - {not_entailment: "No", entailment: "Yes"}
      - {not_entailment: "false", entailment: "true"}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: "{{ sentence1 }}\nQuestion: {{ sentence2 }} True or False?"
    answers: {not_entailment: "False", entailment: "True"}
  partial-input: {like: default, hide: [sentence1]}

worked_examples:
  labelled_by: model
  rows:
    - sentence1: The rope could not hold the piano because it was frayed.
      sentence2: The rope was frayed.
      label: entailment
    - sentence1: Nadia lent Chloe an umbrella because she had none.
      sentence2: Nadia had none.
      label: not_entailment
    - sentence1: The heron watched the carp until it swam away.
      sentence2: The heron swam away.
      label: not_entailment
    - sentence1: Omar apologised to Felix after he broke the lamp.
      sentence2: Omar broke the lamp.
      label: entailment
    - sentence1: I took the pie out of the oven and sliced it.
      sentence2: I sliced the oven.
      label: not_entailment
    - sentence1: The farmers fenced out the deer because they kept eating the seedlings.
      sentence2: The deer kept eating the seedlings.
      label: entailment
    - sentence1: Ruth poured the sand into the bucket until it overflowed.
      sentence2: The bucket overflowed.
      label: entailment
    - sentence1: The tutor praised the pupil because he had improved so much.
      sentence2: The tutor had improved so much.
      label: not_entailment
