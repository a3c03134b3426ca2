title: Is the film review positive or negative?
data:
  repo: nyu-mll/glue
  config: sst2
  split: validation
  original: SST-2/dev.tsv
  size: 872
test_data: {repo: nyu-mll/glue, config: sst2, split: test, original: SST-2/test.tsv}
fields: [sentence]
labels: [negative, positive]
metrics: [accuracy]

templates:
  default:
    version: 1
    instruction:
      - >-
        Is the sentiment of each film review {{ answers.positive }} or {{ answers.negative }}?
        Answer with one word.
      - Classify the following movie review as {{ answers.negative }} or {{ answers.positive }}.
      - >-
        You are a sentiment classifier. Reply with {{ answers.positive }} or
        {{ answers.negative }}, and nothing else.
      - did the critic like the film? say {{ answers.positive }} or {{ answers.negative }}
      - 'Task: sentiment analysis. Labels: {{ answers.negative }}, {{ answers.positive }}.'
      - >-
        Here are some lines from film reviews. Please tell me whether each opinion is
        {{ answers.positive }} or {{ answers.negative }}.
    example:
      - |-
        Review: {{ sentence | trim }}
        Sentiment?
      - |-
        "{{ sentence | trim }}"
        What is the sentiment?
      - |-
        Text: {{ sentence | trim }}
        Label:
    answers:
      - {negative: negative, positive: positive}
      - {negative: Negative, positive: Positive}
      - {negative: bad, positive: good}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: "{{ sentence }}\nQuestion: Is this sentence positive or negative?"
    answers: {negative: negative, positive: positive}
  t5:
    chat: false
    zero_shot: true
    cue: ""
    example: "sst2 sentence: {{ sentence }}"

# Lower-cased and spaced as SST-2's own sentences are.
worked_examples:
  labelled_by: model
  rows:
    - {sentence: "a warm , quick-witted comedy that earns every laugh .", label: positive}
    - {sentence: two hours of noise in search of a story ., label: negative}
    - {sentence: "the cast tries hard , but the script gives them nothing .", label: negative}
    - {sentence: "it starts slowly , then grips you and never lets go .", label: positive}
    - {sentence: so predictable that you could leave early and miss nothing ., label: negative}
    - {sentence: a small film with an enormous heart ., label: positive}
    - {sentence: there is n't a false note in either performance ., label: positive}
    - {sentence: "handsome to look at , and utterly lifeless .", label: negative}
