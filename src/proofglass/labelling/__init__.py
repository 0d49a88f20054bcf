"""The page on which people rate items, its server, and the database of their answers.

Any method can serve it: `server.Collection` takes a `form.Form`, the `form.Item`s and who rates which, and
`records.read` gives back what they answered.
"""
