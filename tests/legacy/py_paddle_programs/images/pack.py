import numpy as np
from PIL import Image
from paddle.utils.preprocess_img import ImageClassificationDatasetCreater
from paddle.utils.preprocess_util import *

np.random.seed(1)
random.seed(1)
for part, count in [('train', 8), ('test', 2)]:
    for name, channel in [('red', 0), ('blue', 2)]:
        folder = os.path.join('pictures', part, name)
        os.makedirs(folder)
        for i in xrange(count):
            pixels = np.random.randint(0, 90, (16, 16 + i, 3))
            pixels[:, :, channel] += 150
            Image.fromarray(pixels.astype('uint8')).save('%s/%d.png' % (folder, i))

creater = ImageClassificationDatasetCreater('pictures', 8, True)
creater.train_list_name, creater.test_list_name = 'train.txt', 'test.txt'
creater.num_per_batch = int(math.ceil(16 / 3.0))
print creater.create_batches(), sorted(get_label_set_from_dir('pictures/train').items())
