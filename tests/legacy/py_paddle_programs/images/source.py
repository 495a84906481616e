import io

import paddle.utils.image_util as image_util
from paddle.trainer.PyDataProvider2 import *


def hook(settings, meta, is_train, **kwargs):
    settings.is_train = is_train
    settings.mean = image_util.load_meta(meta, 8, 6, True)
    settings.input_types = {'image': dense_vector(3 * 6 * 6), 'label': integer_value(2)}


@provider(init_hook=hook, min_pool_size=0)
def pictures(settings, batch_list):
    for line in open(batch_list):
        with io.open(line.strip(), 'rb') as f:
            batch = cPickle.load(f)
        for jpeg, label in zip(batch['images'], batch['labels']):
            pixels = image_util.preprocess_img(image_util.decode_jpeg(jpeg), settings.mean, 6, settings.is_train)
            yield {'image': pixels.astype('float32'), 'label': int(label)}
