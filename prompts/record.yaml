title: Which name fills the gap in a news story?
data:
  repo: aps/super_glue
  config: record
  split: validation
  original: ReCoRD/val.jsonl
  size: 10000
test_data: {repo: aps/super_glue, config: record, split: test, original: ReCoRD/test.jsonl}
fields: [passage, query, entities]
group_by: passage
choices: entities | unique(case_sensitive=true) | sort(case_sensitive=true)
label: answers
metrics: [token_f1, exact_match]

templates:
  default:
    version: 1
    instruction:
      - Which name from the story fills the gap? Answer with the name alone.
      - Read the news story, then complete the sentence. Reply with the missing name only.
      - 'Task: cloze. Output: the name from the article that belongs in the blank.'
    example:
      - |-
        Story: {{ passage | trim | replace("\n@highlight\n", "\n- ") }}
        Sentence: {{ query | trim | replace("@placeholder", "____") }}
        Which name?
      - |-
        {{ passage | trim | replace("\n@highlight\n", "\n* ") }}
        Who or what is X? {{ query | trim | replace("@placeholder", "X") }}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: |-
      {% set parts = (passage | trim).split("\n@highlight\n") %}{{ parts[0] }}

      {% for highlight in parts[1:] %}  - {{ highlight }}.
      {% endfor %}
    cue: ""
    answer: "  - {{ query | replace('@placeholder', choice) }}"

worked_examples:
  labelled_by: model
  rows:
    - passage: |-
        A storm closed the port of Kelm on Friday, and ferries were sent to Dorvik instead.
        @highlight
        Kelm is to reopen on Monday
      query: "Passengers who landed in @placeholder finished the trip by bus."
      entities: [Kelm, Dorvik]
      answers: Dorvik
    - passage: |-
        Ashby Town beat Norwell 2-0, with both goals scored by Teo Marsh.
        @highlight
        Norwell stay bottom of the table
      query: "@placeholder took the applause for his two goals."
      entities: [Ashby Town, Norwell, Teo Marsh]
      answers: Teo Marsh
    - passage: |-
        Corvane has agreed to buy its smaller rival Bluefen.
        @highlight
        The deal will be reviewed in Brussels
      query: "The @placeholder name will disappear after the takeover."
      entities: [Corvane, Bluefen, Brussels]
      answers: Bluefen
    - passage: |-
        A rare map stolen in Lisbon has been found at an auction in Geneva.
        @highlight
        Interpol traced the seller
      query: "The map will now go home to @placeholder."
      entities: [Lisbon, Geneva, Interpol]
      answers: Lisbon
    - passage: |-
        Judge Ana Ferro fined the builder Halvex for polluting the River Tane.
        @highlight
        Halvex plans to appeal
      query: "'The firm ignored every warning,' @placeholder told the court."
      entities: [Ana Ferro, Halvex, River Tane]
      answers: Ana Ferro
    - passage: |-
        Climber Jon Pike was flown from Mount Orra to a hospital in Selby.
        @highlight
        Pike broke both legs in the fall
      query: "Snow has since closed all routes up @placeholder."
      entities: [Jon Pike, Mount Orra, Selby]
      answers: Mount Orra
    - passage: |-
        The Lantern Prize went to Mira Oduya for her novel Salt Road.
        @highlight
        Oduya wrote it in six months
      query: "Bookshops have sold out of @placeholder."
      entities: [Lantern Prize, Mira Oduya, Salt Road]
      answers: Salt Road
    - passage: |-
        Pilots at Skyreach will strike next week, their union Aviators United said.
        @highlight
        Flights from Dublin are worst hit
      query: "@placeholder has offered its passengers refunds."
      entities: [Skyreach, Aviators United, Dublin]
      answers: Skyreach
