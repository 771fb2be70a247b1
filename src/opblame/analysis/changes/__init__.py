"""Says what changed between two sides, A and B.

`node_pairs` matches the nodes of two models, and `alignment` groups the launches that compute them. `causes`
says what differs in a group. `diff` judges finished runs with `noise` and answers in `table`. `compare`
judges the rounds of an experiment with `paired` and answers in `comparison`. Both get their rows from `rows`.
"""
