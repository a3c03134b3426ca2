title: How similar are two sentences, from 0 to 5?
data:
  repo: nyu-mll/glue
  config: stsb
  split: validation
  original: STS-B/dev.tsv
  size: 1500
test_data: {repo: nyu-mll/glue, config: stsb, split: test, original: STS-B/test.tsv}
columns: {score: label}
fields: [sentence1, sentence2]
labels: ["0", "1", "2", "3", "4", "5"]
# The prediction is the expected value over these.
values: [0, 1, 2, 3, 4, 5]
metrics: [pearson, spearman]

templates:
  default:
    version: 1
    instruction:
      - >-
        Rate how similar the two sentences are in meaning, from {{ answers["0"] }} (unrelated) to
        {{ answers["5"] }} (the same). Answer with one {{ "digit" if answers["0"] == "0" else "word" }}.
      - >-
        Score the semantic similarity of the pair: {{ answers["0"] }} for nothing in common,
        {{ answers["5"] }} for equivalent.
      - >-
        You are a grader. Give each pair a whole number from {{ answers["0"] }} to
        {{ answers["5"] }}, higher if their meanings are closer.
      - >-
        how close in meaning are these, {{ answers["0"] }} to {{ answers["5"] }}? just the number
      - >-
        Task: semantic textual similarity. Scale: {{ answers["0"] }} (different topics) to
        {{ answers["5"] }} (identical meaning).
      - >-
        Please read both sentences, and tell me how alike they are on a scale of {{ answers["0"] }}
        to {{ answers["5"] }}, where {{ answers["5"] }} is most alike.
    example:
      - |-
        A: {{ sentence1 | trim }}
        B: {{ sentence2 | trim }}
        Similarity?
      - |-
        Sentence 1: {{ sentence1 | trim }}
        Sentence 2: {{ sentence2 | trim }}
        Score:
      - |-
        "{{ sentence1 | trim }}"
        "{{ sentence2 | trim }}"
        How similar are they?
    answers:
      - &digits {"0": "0", "1": "1", "2": "2", "3": "3", "4": "4", "5": "5"}
      - {"0": zero, "1": one, "2": two, "3": three, "4": four, "5": five}
  # lm-evaluation-harness has no STS-B. This follows the form of its MRPC prompt.
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: |-
      Sentence 1: {{ sentence1 }}
      Sentence 2: {{ sentence2 }}
      Question: How similar are the two sentences, from 0 to 5?
    answers: *digits
  partial-input: {like: default, hide: [sentence1]}
  t5:
    chat: false
    zero_shot: true
    cue: ""
    example: "stsb sentence1: {{ sentence1 }} sentence2: {{ sentence2 }}"
    answers: {"0": "0.0", "1": "1.0", "2": "2.0", "3": "3.0", "4": "4.0", "5": "5.0"}

worked_examples:
  labelled_by: model
  rows:
    - {sentence1: A girl is flying a red kite., sentence2: A girl flies a kite that is red., label: 5}
    - {sentence1: A chef is rolling out pastry., sentence2: Two goats stand on a cliff., label: 0}
    - sentence1: A man is painting a fence in the sun.
      sentence2: A man is painting a shed.
      label: 3
    - sentence1: The museum reopens after flood repairs.
      sentence2: The museum hires a new director.
      label: 1
    - sentence1: Bus drivers end their week-long strike.
      sentence2: Bus drivers call off strike.
      label: 4
    - sentence1: A boy is feeding ducks by a pond.
      sentence2: A boy is fishing in a pond.
      label: 2
    - sentence1: Copper prices fall for a third day.
      sentence2: A toddler is stacking wooden blocks.
      label: 0
    - sentence1: The shop closes at six.
      sentence2: The store shuts at six o'clock.
      label: 5
