from paddle.trainer.PyDataProvider2 import *

# The user's layers are made first, but the cosine reads the film first, and so it is fed first.
FIELDS = {
    'user': [('id', integer_value(2)), ('age', integer_value(3))],
    'film': [('id', integer_value(2)), ('title', integer_value_sequence(5)), ('genres', dense_vector(2))],
}
FILMS = {1: [0, [1, 2, 3], [1, 0]], 2: [1, [4], [0, 1]]}
USERS = {1: [0, 2], 2: [1, 0]}
TYPES = [kind for side in ('film', 'user') for _, kind in FIELDS[side]]
