title: Which is the more likely cause, or effect?
data:
  repo: aps/super_glue
  config: copa
  split: validation
  original: COPA/val.jsonl
  size: 100
test_data: {repo: aps/super_glue, config: copa, split: test, original: COPA/test.jsonl}
fields: [premise, question, choice1, choice2]
choices: "[choice1, choice2]"
metrics: [accuracy]

templates:
  # Each choice is scored as the rest of a sentence, which needs no skill at following instructions.
  default:
    version: 1
    chat: false
    cue: ""
    instruction:
      - Each sentence gives an event with its most likely cause or effect.
      - "Everyday events, and what most plausibly led to them or came of them:"
      - Common sense about causes and effects.
    example:
      - "{{ (premise | trim)[:-1] }}{{ ' because' if question == 'cause' else ', so' }}"
      - >-
        {{ premise | trim }} {{ 'The reason is that' if question == 'cause' else 'As a result,' }}
    answer: "{{ choice if choice[:2] in ('I ', \"I'\") else choice[0] | lower ~ choice[1:] }}"
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    cue: ""
    example: "{{ (premise | trim)[:-1] }} {{ 'because' if question == 'cause' else 'therefore' }}"
    # The harness puts two spaces before a choice.
    answer: " {{ choice[0] | lower }}{{ choice[1:] }}"
  partial-input: {like: default, hide: [premise]}

worked_examples:
  labelled_by: model
  rows:
    - premise: The pavement was wet.
      question: cause
      choice1: It had rained.
      choice2: The shops had closed.
      label: 0
    - premise: The girl dropped the jug.
      question: effect
      choice1: It filled with milk.
      choice2: It shattered.
      label: 1
    - premise: The driver braked hard.
      question: cause
      choice1: The radio was playing.
      choice2: A deer ran into the road.
      label: 1
    - premise: The baker left the loaf in too long.
      question: effect
      choice1: The crust burned.
      choice2: The flour ran out.
      label: 0
    - premise: The boy put on a second jumper.
      question: cause
      choice1: He felt hungry.
      choice2: He felt cold.
      label: 1
    - premise: The wind dropped.
      question: effect
      choice1: The kite came down.
      choice2: The leaves blew away.
      label: 0
    - premise: The audience stood and clapped.
      question: cause
      choice1: The singer had finished.
      choice2: The tickets were lost.
      label: 0
    - premise: I forgot to water the fern.
      question: effect
      choice1: It flowered.
      choice2: It wilted.
      label: 1
