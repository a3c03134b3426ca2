title: Is the answer yes, given the passage?
data:
  repo: aps/super_glue
  config: boolq
  split: validation
  original: BoolQ/val.jsonl
  size: 3270
test_data: {repo: aps/super_glue, config: boolq, split: test, original: BoolQ/test.jsonl}
fields: [passage, question]
labels: ["false", "true"]
metrics: [accuracy]

templates:
  default:
    version: 1
    instruction:
      - >-
        Answer each question from its passage, with {{ answers["true"] }} or
        {{ answers["false"] }}.
      - >-
        Read the text and answer the question. Reply with {{ answers["true"] }} or
        {{ answers["false"] }} only.
      - 'Task: reading comprehension. Labels: {{ answers["true"] }}, {{ answers["false"] }}.'
    example:
      - |-
        Passage: {{ passage | trim }}
        Question: {{ question | trim }}?
      - |-
        "{{ passage | trim }}"
        Based on that, {{ question | trim }}?
    answers:
      - {"false": "No", "true": "Yes"}
      - {"false": "false", "true": "true"}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: "{{ passage }}\nQuestion: {{ question }}?"
    answers: {"false": "no", "true": "yes"}
  partial-input: {like: default, hide: [passage]}

worked_examples:
  labelled_by: model
  rows:
    - passage: Sourdough -- Sourdough is bread raised by wild yeast and bacteria kept in a starter.
      question: does sourdough need a starter
      label: "true"
    - passage: Emu -- The emu is a flightless bird of Australia that can run at 50 km/h.
      question: can an emu fly
      label: "false"
    - passage: Bolivia -- Bolivia has been landlocked since it lost its coast to Chile in a war.
      question: does bolivia have a sea coast
      label: "false"
    - passage: Viola -- The viola is slightly larger than the violin and is tuned a fifth lower.
      question: is a viola bigger than a violin
      label: "true"
    - passage: Castling -- A player may not castle while the king is in check, or once it has moved.
      question: can you castle to get out of check
      label: "false"
    - passage: Coriander -- The plant's leaves are called cilantro in North America.
      question: are cilantro and coriander the same plant
      label: "true"
    - passage: Venus -- Venus turns so slowly that one rotation outlasts one orbit of the Sun.
      question: does venus take longer to rotate than to orbit
      label: "true"
    - passage: Pencil -- The core is graphite mixed with clay, and has never contained the metal lead.
      question: is there real lead in a pencil
      label: "false"
