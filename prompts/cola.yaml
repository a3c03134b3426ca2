title: Is the sentence grammatical?
data:
  repo: nyu-mll/glue
  config: cola
  split: validation
  original: CoLA/dev.tsv
  size: 1043
  header: [source, label, mark, sentence]
test_data: {repo: nyu-mll/glue, config: cola, split: test, original: CoLA/test.tsv}
fields: [sentence]
labels: [unacceptable, acceptable]
metrics: [matthews]

templates:
  default:
    version: 2
    cue: ""
    instruction:
      - >-
        Say whether each sentence is {{ answers.acceptable }} or {{ answers.unacceptable }}
        English.
      - >-
        Check the grammar of the sentence. Reply with {{ answers.acceptable }} or
        {{ answers.unacceptable }} only.
      - >-
        You are a copy editor. Mark each sentence {{ answers.acceptable }} if a native speaker
        could say it, and {{ answers.unacceptable }} if not.
      - >-
        is the grammar here {{ answers.acceptable }} or {{ answers.unacceptable }}? one word please
      - >-
        Task: grammatical acceptability. Labels: {{ answers.acceptable }},
        {{ answers.unacceptable }}.
      - >-
        I am learning English. Please tell me whether the grammar in my sentence is
        {{ answers.unacceptable }} or {{ answers.acceptable }}.
    example:
      - |-
        Sentence: {{ sentence | trim }}
        Grammar:
      - |-
        "{{ sentence | trim }}"
        How is the grammar?
      - |-
        Text: {{ sentence | trim }}
        Verdict:
    # Offered Yes and No, a small model says Yes to every sentence.
    answers:
      - {unacceptable: bad, acceptable: good}
      - {unacceptable: Incorrect, acceptable: Correct}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: "{{ sentence }}\nQuestion: Does this sentence make sense?"
    answers: {unacceptable: "no", acceptable: "yes"}
  t5:
    chat: false
    zero_shot: true
    cue: ""
    example: "cola sentence: {{ sentence }}"

worked_examples:
  labelled_by: model
  rows:
    - {sentence: The gardener handed Priya a basket of plums., label: acceptable}
    - {sentence: The ferries was late again this morning., label: unacceptable}
    - {sentence: Tomas put the kettle., label: unacceptable}
    - {sentence: "Which tune did the neighbours say that Ines was humming?", label: acceptable}
    - {sentence: Herself admired the pilot in the mirror., label: unacceptable}
    - {sentence: "The longer the soup simmers, the better it tastes.", label: acceptable}
    - {sentence: The baker arrived the loaves to the market., label: unacceptable}
    - {sentence: It seems that nobody has watered the ferns., label: acceptable}
    - {sentence: "What did Oscar paint the fence and?", label: unacceptable}
    - {sentence: Nadia is likely that she will win., label: unacceptable}
    - {sentence: The parcel was left on the step by a courier., label: acceptable}
    - {sentence: Hugo can swimming across the lake., label: unacceptable}
    - {sentence: Lena persuaded her brother to sell the van., label: acceptable}
    - {sentence: Ravi gave to the dog., label: unacceptable}
    - {sentence: "Who do you wonder whether broke the vase?", label: unacceptable}
    - {sentence: The ice melted., label: acceptable}
