name: probezbbgb
day: 2001-02-03
sizes: [1, 2.5]
more:
  note: Zoé
