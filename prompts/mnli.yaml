title: Is the claim true, false or open, given the text?
data:
  - repo: nyu-mll/glue
    config: mnli
    split: validation_matched
    original: MNLI/dev_matched.tsv
    size: 9815
    part: matched
  - repo: nyu-mll/glue
    config: mnli
    split: validation_mismatched
    original: MNLI/dev_mismatched.tsv
    size: 9832
    part: mismatched
test_data:
  - repo: nyu-mll/glue
    config: mnli
    split: test_matched
    original: MNLI/test_matched.tsv
    part: matched
  - repo: nyu-mll/glue
    config: mnli
    split: test_mismatched
    original: MNLI/test_mismatched.tsv
    part: mismatched
columns: {sentence1: premise, sentence2: hypothesis, gold_label: label}
fields: [premise, hypothesis]
group_by: premise
labels: [entailment, neutral, contradiction]
metrics: [accuracy]

templates:
  default:
    version: 2
    instruction:
      - >-
        Given the text, is the claim true? Answer {{ answers.entailment }} if it must be,
        {{ answers.contradiction }} if it cannot be, and {{ answers.neutral }} if the text does not
        say.
      - >-
        Decide whether the second statement follows from the first. Reply with
        {{ answers.entailment }}, {{ answers.contradiction }} or {{ answers.neutral }}.
      - >-
        You are a fact checker. Say {{ answers.entailment }} if the source supports the statement,
        {{ answers.contradiction }} if it contradicts it, and {{ answers.neutral }} otherwise.
      - >-
        going only by the first text, is the second one true? {{ answers.entailment }},
        {{ answers.contradiction }} or {{ answers.neutral }}
      - >-
        Task: natural language inference. Labels: {{ answers.entailment }} (entailed),
        {{ answers.neutral }} (neutral), {{ answers.contradiction }} (contradicted).
      - >-
        Suppose that the first passage is accurate. Please tell me if the second is too:
        {{ answers.entailment }}, {{ answers.contradiction }}, or {{ answers.neutral }} if we
        cannot know.
    example:
      - |-
        Text: {{ premise | trim }}
        Claim: {{ hypothesis | trim }}
        True?
      - |-
        Premise: {{ premise | trim }}
        Hypothesis: {{ hypothesis | trim }}
        Does it follow?
      - |-
        "{{ premise | trim }}"
        Can we conclude this? "{{ hypothesis | trim }}"
    answers:
      - {entailment: "Yes", neutral: Maybe, contradiction: "No"}
      - {entailment: "true", neutral: unknown, contradiction: "false"}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: |-
      {{ premise }}
      Question: {{ hypothesis | trim }}{{ "" if (hypothesis | trim).endswith(".") else "." }} True, False or Neither?
    answers: {entailment: "True", neutral: Neither, contradiction: "False"}
  partial-input: {like: default, hide: [premise]}
  t5:
    chat: false
    zero_shot: true
    cue: ""
    example: "mnli hypothesis: {{ hypothesis }} premise: {{ premise }}"

# Few are entailed, because models are biased towards Yes.
worked_examples:
  labelled_by: model
  rows:
    - premise: Marta locked the gate and walked home alone.
      hypothesis: Marta never locked the gate.
      label: contradiction
    - premise: yeah we go camping most summers if the weather holds
      hypothesis: We go camping most summers because our children love the lake.
      label: neutral
    - premise: The harbour wall was rebuilt in granite after the storm of 1881.
      hypothesis: The harbour wall was rebuilt after a storm.
      label: entailment
    - premise: The editor praised the young poet's second collection.
      hypothesis: The poet's second collection was the best book of the year.
      label: neutral
    - premise: The agency reviewed forty claims and rejected all but two.
      hypothesis: The agency accepted every claim that it reviewed.
      label: contradiction
    - premise: Visitors can reach the monastery only on foot.
      hypothesis: Visitors can drive to the monastery.
      label: contradiction
    - premise: i haven't had a car since i moved to the city
      hypothesis: I have not had a car since moving to the city.
      label: entailment
    - premise: He stared at the letter for a long time.
      hypothesis: He stared at the letter because it was from his sister.
      label: neutral
    - premise: The hall was silent and completely empty.
      hypothesis: The hall was noisy and full of people.
      label: contradiction
    - premise: Postal rates for small parcels rose twice during the decade.
      hypothesis: Rates for small parcels went up.
      label: entailment
    - premise: uh my brother works for the phone company
      hypothesis: My brother has worked for the phone company for ten years.
      label: neutral
    - premise: The old town is known for its tiled fountains.
      hypothesis: There are no fountains in the old town.
      label: contradiction
