title: Answer an exam question from one of 57 subjects.
data: {repo: cais/mmlu, config: all, split: test, size: 14042}
fields: [question, choices]
label: answer
labels: [A, B, C, D]
categories: [subject]

templates:
  default:
    version: 1
    instruction:
      - Answer each multiple-choice question with its letter alone.
      - The following are exam questions. Give the letter of the correct option.
      - You are a well-read expert. Choose the best option, and reply with its letter and nothing else.
      - which one is right? just the letter
      - "Task: multiple choice. Output: one letter, from A to D."
      - Please help me with this quiz, by telling me the letter of each right answer.
    example:
      - |-
        {{ question | trim }}
        {% for choice in choices %}{{ "ABCD"[loop.index0] }}. {{ choice | trim }}
        {% endfor %}Which is right?
      - |-
        Question: {{ question | trim }}
        {% for choice in choices %}{{ "ABCD"[loop.index0] }}) {{ choice | trim }}
        {% endfor %}Letter?
      - |-
        {{ question | trim }}
        Options:{% for choice in choices %} ({{ "ABCD"[loop.index0] }}) {{ choice | trim }}{% endfor %}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: |-
      The following are multiple choice questions (with answers) about {{ subject | replace("_", " ") }}.

      {{ question | trim }}{% for choice in choices %}
      {{ "ABCD"[loop.index0] }}. {{ choice }}{% endfor %}

worked_examples:
  labelled_by: model
  rows:
    - question: Which gas makes up most of the Earth's atmosphere?
      subject: high_school_chemistry
      choices: [Oxygen, Argon, Nitrogen, Carbon dioxide]
      answer: C
    - question: What is the derivative of x^3?
      choices: [3x^2, x^2, 3x, x^4 / 4]
      answer: A
    - question: If the price of a good rises and nothing else changes, the quantity demanded usually
      choices: [doubles, stays the same, rises, falls]
      answer: D
    - question: Which organ makes insulin?
      choices: [The liver, The pancreas, The spleen, The kidney]
      answer: B
    - question: Which data structure gives back its items in the reverse of the order they came in?
      choices: [A queue, A stack, A hash table, A heap]
      answer: B
    - question: Attacking the speaker in place of the argument is the fallacy of
      choices: [false dilemma, begging the question, the slippery slope, ad hominem]
      answer: D
    - question: Which empire had its capital at Cusco?
      choices: [The Inca, The Aztec, The Ottoman, The Mughal]
      answer: A
    - question: In contract law, what each party gives in exchange for the other's promise is called
      choices: [probate, negligence, consideration, estoppel]
      answer: C
