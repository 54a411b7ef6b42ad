# Where each family of PDUs keeps its active power, under 1.3.6.1.4.1. The first that answers wins.
#   rows    the rows of `column` that count; its groups name the row
#   scale   watts for each unit
#   digits  a column that gives each row's decimal places
#   state   a column whose -1 marks a reading as unavailable
#   zero    a column that must be 0 in a row that counts
APC rPDU2:
  total: {column: 318.1.1.26.4.3.1.5, scale: 10}
  outlets: {column: 318.1.1.26.9.4.3.1.7}
APC legacy:
  total: {column: 318.1.1.12.1.16}
Raritan:
  total:
    column: 13742.6.5.2.3.1.4
    rows: '(\d+)\.(\d+)\.5'
    digits: 13742.6.3.3.4.1.7
    state: 13742.6.5.2.3.1.3
  outlets:
    column: 13742.6.5.4.3.1.4
    rows: '(\d+)\.(\d+)\.5'
    digits: 13742.6.3.5.4.1.7
    state: 13742.6.5.4.3.1.3
CyberPower:   # rows with a bank's number repeat the load of the phases
  total: {column: 3808.1.1.3.2.3.1.1.7, zero: 3808.1.1.3.2.3.1.1.5}
ServerTech Sentry4:
  total: {column: 1718.4.1.3.3.1.3, rows: '(\d+)\.(\d+)'}
  outlets: {column: 1718.4.1.8.3.1.7, rows: '(\d+)\.(\d+)\.(\d+)'}
Eaton:
  total: {column: 534.6.6.7.3.5.1.4, rows: '(\d+)\.(\d+)'}
  outlets: {column: 534.6.6.7.6.5.1.3, rows: '(\d+)\.(\d+)'}
Vertiv Geist:
  total: {column: 21239.5.2.3.1.1.9}
  outlets: {column: 21239.5.2.3.6.1.12}
