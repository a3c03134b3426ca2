# A written sample in the form of QNLI, easier than the real task. It is not GLUE data.
extends: qnli
title: Questions and answers (built-in sample)
group_by: question
data:
  labelled_by: model
  rows:
    - question: When was the lighthouse built?
      sentence: The lighthouse was built in 1871.
      label: entailment
    - question: When was the lighthouse built?
      sentence: Gulls nest on the cliffs nearby.
      label: not_entailment
    - question: Who founded the orchestra?
      sentence: The orchestra was founded by a retired violinist.
      label: entailment
    - question: Who founded the orchestra?
      sentence: Tickets go on sale in May.
      label: not_entailment
    - question: How tall is the tower?
      sentence: The tower is ninety metres tall.
      label: entailment
    - question: How tall is the tower?
      sentence: Visitors often queue for an hour.
      label: not_entailment
    - question: What do silkworms eat?
      sentence: Silkworms eat mulberry leaves.
      label: entailment
    - question: What do silkworms eat?
      sentence: Silk was traded across Asia.
      label: not_entailment
    - question: Where do the swallows spend the winter?
      sentence: The swallows spend the winter in Africa.
      label: entailment
    - question: Where do the swallows spend the winter?
      sentence: Their nests are made of mud.
      label: not_entailment
    - question: Why was the match postponed?
      sentence: The match was postponed because of fog.
      label: entailment
    - question: Why was the match postponed?
      sentence: Both teams wear blue.
      label: not_entailment
    - question: How many rooms does the castle have?
      sentence: The castle has forty rooms.
      label: entailment
    - question: How many rooms does the castle have?
      sentence: A river runs below the walls.
      label: not_entailment
    - question: What is the island's main export?
      sentence: The island's main export is sugar.
      label: entailment
    - question: What is the island's main export?
      sentence: Most islanders speak two languages.
      label: not_entailment
    - question: Which language is the poem written in?
      sentence: The poem is written in Welsh.
      label: entailment
    - question: Which language is the poem written in?
      sentence: The poet died young.
      label: not_entailment
    - question: How long does the crossing take?
      sentence: The crossing takes three hours.
      label: entailment
    - question: How long does the crossing take?
      sentence: There is a cafe on the upper deck.
      label: not_entailment
    - question: What colour is the national flag?
      sentence: The national flag is green and white.
      label: entailment
    - question: What colour is the national flag?
      sentence: The capital lies on the coast.
      label: not_entailment
    - question: Who discovered the cave?
      sentence: A shepherd discovered the cave.
      label: entailment
    - question: Who discovered the cave?
      sentence: Bats live in the deepest chamber.
      label: not_entailment
    - question: What is the bridge made of?
      sentence: The bridge is made of cast iron.
      label: entailment
    - question: What is the bridge made of?
      sentence: Tolls were abolished long ago.
      label: not_entailment
    - question: When does the market open?
      sentence: The market opens at seven.
      label: entailment
    - question: When does the market open?
      sentence: Stalls sell fish and flowers.
      label: not_entailment
    - question: How deep is the lake?
      sentence: The lake is two hundred metres deep.
      label: entailment
    - question: How deep is the lake?
      sentence: Pine forests line the shore.
      label: not_entailment
    - question: What powers the factory?
      sentence: The factory is powered by a water wheel.
      label: entailment
    - question: What powers the factory?
      sentence: The workers live in the next village.
      label: not_entailment
    - question: Where was the composer born?
      sentence: The composer was born in Prague.
      label: entailment
    - question: Where was the composer born?
      sentence: She wrote four operas.
      label: not_entailment
    - question: How fast can the train go?
      sentence: The train can go at 300 kilometres an hour.
      label: entailment
    - question: How fast can the train go?
      sentence: Seats must be booked ahead.
      label: not_entailment
    - question: What caused the famine?
      sentence: The famine was caused by a potato blight.
      label: entailment
    - question: What caused the famine?
      sentence: Many families later moved abroad.
      label: not_entailment
    - question: Which team won the cup?
      sentence: The northern team won the cup.
      label: entailment
    - question: Which team won the cup?
      sentence: It rained throughout the final.
      label: not_entailment
