"""What the weather may have been where the series holds an estimate: the source of members and of statistics' errors.

It is learned from a result alone, a block of days at a time, so a stored series gives the same draws as a fresh one.
`tracks` takes what is needed from a result, and `blocks` cuts it up. `draws` chooses each variable's model: `errors`
(fitted in `residuals`), `showers` for amounts, and `shares` for totals over several steps. All are driven by `noise`.
`members` adds the `coherence` between stations and variables.
"""
