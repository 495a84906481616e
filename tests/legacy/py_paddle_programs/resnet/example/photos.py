from paddle.utils.image_util import *
from paddle.trainer.PyDataProvider2 import *

MEAN = np.array([104, 117, 124], np.single).repeat(36).reshape(3, 6, 6)


@provider(input_types=[dense_vector(108), integer_value(1)], should_shuffle=False)
def read(settings, line):
    path, label = line.strip().split(' ')
    pixels = np.array(Image.open(path).resize((6, 6), Image.ANTIALIAS)).transpose(2, 0, 1)
    yield preprocess_img(pixels[[2, 1, 0], :, :], MEAN, 6, False, True).tolist(), int(label)
