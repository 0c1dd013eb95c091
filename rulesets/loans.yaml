# A loan-to-value ratio, written as in Qlik Replicate. Loan 3 divides by zero and loan 4 by "N/A":
# SQLite says nothing of either, and dqengine reports both as hazards.
tables:
  loans:
    source: loans.csv
    derive:
      LVR: $CURR_BALANCE / $ASSET_VALUE
    rules:
      HighLVR: {range: LVR, max: 0.8, severity: warn}
      TermTooShort:
        require: julianday(MATURES) - julianday(OPENED) >= 365
