"""The two image compositions of fluid.nets."""

import paddle.fluid as fluid


def case(t):
    x = t.reals("x", [1, 8, 8])
    simple = fluid.nets.simple_img_conv_pool(x, 2, 3, pool_size=2, pool_stride=2, act="relu")
    group = fluid.nets.img_conv_group(
        x,
        [2, 3],
        2,
        conv_act="relu",
        conv_with_batchnorm=True,
        conv_batchnorm_drop_rate=[0, 0],
        pool_stride=2,
    )
    t.fit(simple, group, optimizer=fluid.optimizer.SGD(0.002))
