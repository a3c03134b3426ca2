# A written sample in the form of RTE, easier than the real task. It is not GLUE data.
extends: rte
title: Claims about a text (built-in sample)
group_by: sentence1
data:
  labelled_by: model
  rows:
    - sentence1: The bakery sells out of bread by noon every day.
      sentence2: The bakery sells bread.
      label: entailment
    - sentence1: The bakery sells out of bread by noon every day.
      sentence2: The bakery never sells any bread.
      label: not_entailment
    - sentence1: Lena won the race by a full second.
      sentence2: Lena finished first.
      label: entailment
    - sentence1: Lena won the race by a full second.
      sentence2: Lena lost the race.
      label: not_entailment
    - sentence1: The river froze solid in January.
      sentence2: The river was frozen.
      label: entailment
    - sentence1: The river froze solid in January.
      sentence2: The river was warm in January.
      label: not_entailment
    - sentence1: All three children were asleep by eight.
      sentence2: The children were sleeping.
      label: entailment
    - sentence1: All three children were asleep by eight.
      sentence2: The children stayed awake all night.
      label: not_entailment
    - sentence1: The library is closed on Sundays.
      sentence2: The library does not open every day.
      label: entailment
    - sentence1: The library is closed on Sundays.
      sentence2: The library is open on Sundays.
      label: not_entailment
    - sentence1: Hugo bought a used bicycle from his neighbour.
      sentence2: Hugo got a bicycle.
      label: entailment
    - sentence1: Hugo bought a used bicycle from his neighbour.
      sentence2: Hugo bought a new car.
      label: not_entailment
    - sentence1: Heavy snow shut the airport for two days.
      sentence2: The airport was closed.
      label: entailment
    - sentence1: Heavy snow shut the airport for two days.
      sentence2: Flights ran as normal.
      label: not_entailment
    - sentence1: The firm hired sixty engineers last year.
      sentence2: The firm took on new staff.
      label: entailment
    - sentence1: The firm hired sixty engineers last year.
      sentence2: The firm hired nobody last year.
      label: not_entailment
    - sentence1: Amara speaks French and Swahili fluently.
      sentence2: Amara speaks French.
      label: entailment
    - sentence1: Amara speaks French and Swahili fluently.
      sentence2: Amara knows only one language.
      label: not_entailment
    - sentence1: The old mill burned down in 1974.
      sentence2: A fire destroyed the mill.
      label: entailment
    - sentence1: The old mill burned down in 1974.
      sentence2: The mill was built in 1990.
      label: not_entailment
    - sentence1: Our cat refuses to go outside.
      sentence2: We have a cat.
      label: entailment
    - sentence1: Our cat refuses to go outside.
      sentence2: Our cat loves going outside.
      label: not_entailment
    - sentence1: The concert was free and thousands came.
      sentence2: Many people attended the concert.
      label: entailment
    - sentence1: The concert was free and thousands came.
      sentence2: Tickets were very expensive.
      label: not_entailment
    - sentence1: The doctor told Ivan that his leg had healed.
      sentence2: Ivan's leg is better.
      label: entailment
    - sentence1: The doctor told Ivan that his leg had healed.
      sentence2: Ivan's leg is still broken.
      label: not_entailment
    - sentence1: Rents in the city rose sharply this spring.
      sentence2: Rents went up.
      label: entailment
    - sentence1: Rents in the city rose sharply this spring.
      sentence2: Rents fell this spring.
      label: not_entailment
    - sentence1: The ship reached port a day early.
      sentence2: The ship arrived.
      label: entailment
    - sentence1: The ship reached port a day early.
      sentence2: The ship sank at sea.
      label: not_entailment
    - sentence1: Mei planted tomatoes along the south wall.
      sentence2: Mei planted something.
      label: entailment
    - sentence1: Mei planted tomatoes along the south wall.
      sentence2: Mei has never done any gardening.
      label: not_entailment
    - sentence1: The council voted to build a new school.
      sentence2: The council approved a school.
      label: entailment
    - sentence1: The council voted to build a new school.
      sentence2: The council rejected the school.
      label: not_entailment
    - sentence1: A fox crept into the yard at midnight.
      sentence2: An animal entered the yard.
      label: entailment
    - sentence1: A fox crept into the yard at midnight.
      sentence2: The yard stayed empty all night.
      label: not_entailment
    - sentence1: Sam has been a vegetarian since childhood.
      sentence2: Sam does not eat meat.
      label: entailment
    - sentence1: Sam has been a vegetarian since childhood.
      sentence2: Sam eats steak every day.
      label: not_entailment
    - sentence1: The test was so easy that everyone passed.
      sentence2: Everyone passed the test.
      label: entailment
    - sentence1: The test was so easy that everyone passed.
      sentence2: Most people failed the test.
      label: not_entailment
