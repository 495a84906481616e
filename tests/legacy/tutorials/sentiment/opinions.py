from paddle.trainer.PyDataProvider2 import *


@provider(input_types=[integer_value_sequence(10), integer_value(2)])
def opinions(settings, count):
    for n in range(int(count)):
        yield [2 + n / 2 % 8] * (n % 3) + [n % 2, 2 + n % 7], n % 2
