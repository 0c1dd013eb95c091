version: 1
timezone: UTC
tables:
  t:
    rules:
      R: {range: x, max: 1, tolerate: 1}
    gates:
      Volume: {measure: rows, change: 20%}
