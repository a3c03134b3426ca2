title: Do two questions ask the same thing?
data:
  repo: nyu-mll/glue
  config: qqp
  split: validation
  original: QQP/dev.tsv
  size: 40430
test_data: {repo: nyu-mll/glue, config: qqp, split: test, original: QQP/test.tsv}
columns: {is_duplicate: label}
fields: [question1, question2]
labels: [not_duplicate, duplicate]
metrics: [accuracy, f1]

templates:
  default:
    version: 2
    instruction:
      - >-
        Do the two questions ask the same thing? Answer {{ answers.duplicate }} or
        {{ answers.not_duplicate }}.
      - >-
        Decide whether the second question is a duplicate of the first. Reply with
        {{ answers.duplicate }} or {{ answers.not_duplicate }} only.
      - >-
        You moderate a question forum. Say {{ answers.duplicate }} if one answer would serve both
        questions, and {{ answers.not_duplicate }} if not.
      - are these the same question? {{ answers.duplicate }} or {{ answers.not_duplicate }}
      - >-
        Task: duplicate detection. Labels: {{ answers.duplicate }} (duplicates),
        {{ answers.not_duplicate }} (distinct).
      - >-
        I am merging repeated questions. Please answer {{ answers.duplicate }} if these two should
        be merged, or else {{ answers.not_duplicate }}.
    example:
      - |-
        Question 1: {{ question1 | trim }}
        Question 2: {{ question2 | trim }}
        Same question?
      - |-
        A: {{ question1 | trim }}
        B: {{ question2 | trim }}
        Duplicate?
      - |-
        "{{ question1 | trim }}"
        "{{ question2 | trim }}"
        Do they ask the same?
    answers:
      - {not_duplicate: "No", duplicate: "Yes"}
      - {not_duplicate: "false", duplicate: "true"}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: |-
      Question 1: {{ question1 }}
      Question 2: {{ question2 }}
      Question: Do both questions ask the same thing?
    answers: {not_duplicate: "no", duplicate: "yes"}
  partial-input: {like: default, hide: [question1]}
  t5:
    chat: false
    zero_shot: true
    cue: ""
    example: "qqp question1: {{ question1 }} question2: {{ question2 }}"

worked_examples:
  labelled_by: model
  rows:
    - question1: How do I stop my bread from going stale?
      question2: What is the best way to keep bread fresh?
      label: duplicate
    - question1: How do I learn to play the cello?
      question2: How much does a good cello cost?
      label: not_duplicate
    - question1: What should I see on a weekend in Porto?
      question2: What should I see on a weekend in Tallinn?
      label: not_duplicate
    - question1: Why do onions make us cry?
      question2: What causes tears when you chop an onion?
      label: duplicate
    - question1: How can I convert a spreadsheet to a PDF?
      question2: How can I convert a PDF to a spreadsheet?
      label: not_duplicate
    - question1: Is thirty too old to start studying architecture?
      question2: Can I still begin an architecture degree at 30?
      label: duplicate
    - question1: Which houseplants grow well in low light?
      question2: What are good indoor plants for a dark room?
      label: duplicate
    - question1: Why is my laptop fan so loud?
      question2: Which laptop has the longest battery life?
      label: not_duplicate
