"""The supported types of layer, and the fields that do not bear on a result."""

from collections.abc import Callable

from trt.caffe.layers import activations, detections, normalisation, pooling, priors, products, shapes
from trt.caffe.layers.call import Call
from trt.importing.values import Value

# The name of each type's own block, and its function.
LAYERS: dict[str, tuple[str, Callable[[Call], Value | list[Value]]]] = {
    "AbsVal": ("", activations.plain("Abs")),
    "ArgMax": ("argmax_param", activations.argmax),
    "Axpy": ("", activations.axpy),
    "BatchNorm": ("batch_norm_param", normalisation.batch_norm),
    "Bias": ("bias_param", normalisation.bias),
    "BNLL": ("", activations.plain("Softplus")),
    "Clip": ("clip_param", activations.clip),
    "Concat": ("concat_param", shapes.concat),
    "Convolution": ("convolution_param", products.convolution),
    "ConvolutionDepthwise": ("convolution_param", products.depthwise_convolution),
    "Crop": ("crop_param", shapes.crop),
    "Deconvolution": ("convolution_param", products.deconvolution),
    "DepthwiseConvolution": ("convolution_param", products.depthwise_convolution),
    "DetectionOutput": ("detection_output_param", detections.detection_output),
    "Dropout": ("dropout_param", activations.dropout),
    "Eltwise": ("eltwise_param", activations.eltwise),
    "ELU": ("elu_param", activations.elu),
    "Exp": ("exp_param", activations.exp),
    "Flatten": ("flatten_param", shapes.flatten),
    "InnerProduct": ("inner_product_param", products.inner_product),
    "Log": ("log_param", activations.log),
    "LRN": ("lrn_param", normalisation.lrn),
    "MVN": ("mvn_param", normalisation.mvn),
    "Normalize": ("norm_param", normalisation.normalize),
    "Permute": ("permute_param", shapes.permute),
    "Pooling": ("pooling_param", pooling.pooling),
    "Power": ("power_param", activations.power),
    "PReLU": ("prelu_param", activations.prelu),
    "PriorBox": ("prior_box_param", priors.prior_box),
    "Reduction": ("reduction_param", activations.reduction),
    "ReLU": ("relu_param", activations.relu),
    "ReLU6": ("relu6_param", activations.relu6),
    "Reshape": ("reshape_param", shapes.reshape),
    "Scale": ("scale_param", normalisation.scale),
    "ShuffleChannel": ("shuffle_channel_param", shapes.shuffle_channel),
    "Sigmoid": ("sigmoid_param", activations.plain("Sigmoid")),
    "Slice": ("slice_param", shapes.slices),
    "Softmax": ("softmax_param", activations.softmax),
    "Split": ("", shapes.split),
    "Swish": ("swish_param", activations.swish),
    "TanH": ("tanh_param", activations.plain("Tanh")),
    "Threshold": ("threshold_param", activations.threshold),
    "Tile": ("tile_param", shapes.tile),
}

# These steer training, initial values or the choice of a kernel.
HARMLESS_FIELDS = frozenset(
    {
        *(
            "param",
            "blobs_lr",
            "weight_decay",
            "blob_share_mode",
            "loss_weight",
            "loss_param",
            "propagate_down",
        ),
        *("phase", "include", "exclude", "moving_average_fraction", "stable_prod_grad"),
        *("filler", "weight_filler", "bias_filler", "scale_filler", "blobs"),
        *("engine", "force_nd_im2col", "cudnn_convolution_algo_seeker", "conv_algos_override"),
        *("forward_type", "backward_type", "forward_math", "backward_math", "cudnn_math_override"),
    }
)
