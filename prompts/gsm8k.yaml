title: Solve a school word problem in several steps.
data: {repo: openai/gsm8k, config: main, split: test, size: 1319}
fields: [question]
label: answer
answers: number

templates:
  default:
    version: 1
    instruction:
      - Solve each word problem step by step. End with "The answer is" and the number.
      - Work through the following math problem, and then give the final answer.
      - You are a careful math tutor. Show your working briefly, and state the answer last.
      - solve this. think it through first, then say what the answer is
      - "Task: arithmetic word problems. Output: the steps, and then the answer as a number."
      - Please help me with my homework. Explain each step, and finish with the result.
    example:
      - "{{ question | trim }}"
      - "Problem: {{ question | trim }}"
      - "Question: {{ question | trim }}\nLet's think step by step."

worked_examples:
  labelled_by: model
  rows:
    - question: >-
        A ferry carries 48 cars on each crossing and makes 5 crossings a day. Today 37 spaces stayed
        empty. How many cars did it carry?
      answer: >-
        The ferry has 48 * 5 = 240 spaces a day. With 37 empty, it carried 240 - 37 = 203 cars.
        The answer is 203.
    - question: >-
        Ines buys 3 notebooks at $4 each and a pen that costs half as much as a notebook. She pays
        with a $20 bill. How much change does she get?
      answer: >-
        The notebooks cost 3 * 4 = $12. The pen costs 4 / 2 = $2. Together that is 12 + 2 = $14, so
        her change is 20 - 14 = $6. The answer is 6.
    - question: >-
        An orchard has 120 trees. A quarter of them are pear trees, and the rest are apple trees.
        Each apple tree gives 9 crates. How many crates of apples are there?
      answer: >-
        There are 120 / 4 = 30 pear trees, so there are 120 - 30 = 90 apple trees. They give
        90 * 9 = 810 crates. The answer is 810.
    - question: >-
        Tomas swims 14 laps on Monday, and twice as many on Tuesday. On Wednesday he swims 5 fewer
        than on Tuesday. How many laps does he swim in all?
      answer: >-
        On Tuesday he swims 14 * 2 = 28 laps. On Wednesday he swims 28 - 5 = 23 laps. In all he
        swims 14 + 28 + 23 = 65 laps. The answer is 65.
    - question: >-
        A bicycle costs $350, and is on sale at 20% off. Noor saves $40 a week. How many weeks does
        she need to buy it?
      answer: >-
        The discount is 350 * 0.2 = $70, so the price is 350 - 70 = $280. She needs 280 / 40 = 7
        weeks. The answer is 7.
