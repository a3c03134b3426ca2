title: Does the speaker take the claim to be true?
data:
  repo: aps/super_glue
  config: cb
  split: validation
  original: CB/val.jsonl
  size: 56
test_data: {repo: aps/super_glue, config: cb, split: test, original: CB/test.jsonl}
fields: [premise, hypothesis]
# Not MNLI's order.
labels: [entailment, contradiction, neutral]
metrics: [macro_f1, accuracy]

templates:
  default:
    version: 1
    instruction:
      - >-
        Does the speaker of the text take the claim to be true? Answer {{ answers.entailment }} if
        so, {{ answers.contradiction }} if they take it to be false, and {{ answers.neutral }} if
        they leave it open.
      - >-
        Decide whether the speaker believes the statement. Reply with {{ answers.entailment }},
        {{ answers.contradiction }} or {{ answers.neutral }}.
      - >-
        Task: speaker commitment. Labels: {{ answers.entailment }} (committed to it),
        {{ answers.contradiction }} (committed against it), {{ answers.neutral }} (neither).
    example:
      - |-
        Text: {{ premise | trim }}
        Claim: {{ hypothesis | trim }}
        True?
      - |-
        "{{ premise | trim }}"
        Does the speaker think that {{ hypothesis | trim }}?
    answers:
      - {entailment: "Yes", contradiction: "No", neutral: Maybe}
      - {entailment: "true", contradiction: "false", neutral: unknown}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: "{{ premise }}\nQuestion: {{ hypothesis }}. True, False, or Neither?"
    answers: {entailment: "True", contradiction: "False", neutral: Neither}
  partial-input: {like: default, hide: [premise]}

worked_examples:
  labelled_by: model
  rows:
    - premise: Ines kept rowing. She had not noticed that the tide had turned.
      hypothesis: the tide had turned
      label: entailment
    - premise: "A: They keep adding lanes. B: Yeah, and I don't think it helps one bit."
      hypothesis: adding lanes helps
      label: contradiction
    - premise: The shop was dark. Perhaps the owner believed the road was closed.
      hypothesis: the road was closed
      label: neutral
    - premise: He laughed at her. Did she really imagine he would sell the farm?
      hypothesis: he would sell the farm
      label: contradiction
    - premise: "B: Did you know they moved the library? I went to the new one on Monday."
      hypothesis: they moved the library
      label: entailment
    - premise: "A: I haven't seen the forecast. Do you think it will snow?"
      hypothesis: it will snow
      label: neutral
    - premise: If the guard realised that the key was missing, he gave no sign of it.
      hypothesis: the key was missing
      label: entailment
    - premise: "B: I tried the soup there once. I wouldn't say it was worth the money."
      hypothesis: the soup was worth the money
      label: contradiction
