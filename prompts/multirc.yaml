title: Is this one of the right answers?
data:
  repo: aps/super_glue
  config: multirc
  split: validation
  original: MultiRC/val.jsonl
  size: 4848
test_data: {repo: aps/super_glue, config: multirc, split: test, original: MultiRC/test.jsonl}
fields: [paragraph, question, answer]
group_by: paragraph
# F1 is over all answers. Exact match is the share of questions with every answer right.
unit_by: "[idx.paragraph, idx.question]"
labels: ["false", "true"]
metrics: [f1, exact_match]

templates:
  default:
    version: 1
    instruction:
      - >-
        Is the proposed answer to the question right, given the passage? Answer
        {{ answers["true"] }} or {{ answers["false"] }}.
      - >-
        You are marking a reading test. Say {{ answers["true"] }} if the answer is correct, and
        {{ answers["false"] }} if it is not.
      - >-
        Task: answer verification. Labels: {{ answers["true"] }} (correct), {{ answers["false"] }}
        (incorrect).
    example:
      - |-
        Passage: {{ paragraph | trim }}
        Question: {{ question | trim }}
        Proposed answer: {{ answer | trim }}
        Right?
      - |-
        "{{ paragraph | trim }}"
        Q: {{ question | trim }}
        A: {{ answer | trim }}
        Is that answer correct?
    answers:
      - {"false": "No", "true": "Yes"}
      - {"false": "false", "true": "true"}
  # The harness's words. It marks "yes" as label 0, which is a bug that is not repeated here.
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: "{{ paragraph }}\nQuestion: {{ question }}\nAnswer: {{ answer }}"
    cue: "\nIs the answer correct?"
    answers: {"false": "no", "true": "yes"}
  partial-input: {like: default, hide: [paragraph]}

worked_examples:
  labelled_by: model
  rows:
    - paragraph: &bees >-
        Odile kept bees behind the mill. In April a late frost killed the blossom, so she fed the
        hives on sugar water. By August she had only six jars of honey, which she gave to her
        neighbours.
      question: Why did Odile feed the bees?
      answer: A frost killed the blossom
      label: "true"
    - paragraph: *bees
      question: Why did Odile feed the bees?
      answer: Her neighbours asked her to
      label: "false"
    - paragraph: *bees
      question: What did she do with the honey?
      answer: Sold it at the mill
      label: "false"
    - paragraph: *bees
      question: What did she do with the honey?
      answer: Gave it away
      label: "true"
    - paragraph: &ice >-
        Glaciers form where more snow falls than melts. As they slide downhill they grind the rock
        beneath them, carving wide valleys and leaving ridges of gravel.
      question: What do glaciers leave behind?
      answer: Wide valleys
      label: "true"
    - paragraph: *ice
      question: What do glaciers leave behind?
      answer: Volcanoes
      label: "false"
    - paragraph: *ice
      question: Where do glaciers form?
      answer: Where all the snow melts
      label: "false"
    - paragraph: *ice
      question: Where do glaciers form?
      answer: Where snow builds up
      label: "true"
