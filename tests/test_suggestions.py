"""A "did you mean" follows a slip, and never a word that means something else."""

import pytest

from orchestrator.config.schema import Pipeline
from orchestrator.config.validation import known_keys
from orchestrator.errors import did_you_mean
from orchestrator.spelling import nearest

# Fixed lists, so that a new layer or preset does not change what is near.
KNOWN = {
    "sections": list(Pipeline.model_fields),
    **{section: known_keys(Pipeline, (section,)) for section in ("data", "transform", "network", "solver")},
    "types": "Convolution Deconvolution Pooling InnerProduct ReLU PReLU Sigmoid TanH Dropout BatchNorm LayerNorm Scale "
    "Softmax SoftmaxWithLoss Eltwise Concat Flatten Reshape Slice Split Tile Power Attention Upsample Embed Crop Log",
    "layer keys": "type input output name phase num_output kernel_size stride pad group dilation bias_term",
    "keys of a ReLU": "type input output name phase negative_slope",
    "layers": "conv1 conv2 relu1 relu2 pool1 drop6 fc7 fire2/squeeze1x1 layer1.0.conv 全连接",
    "presets": "mlp lenet cifar10_quick caffenet resnet18 resnet20 resnet50 tabular",
    "pipelines": "mytask fashion_mnist animals job",
    "classes": "cat dog horse airplane automobile truck golden_retriever 小狗",
    "metrics": "val/accuracy val/loss val/auc train/loss",
    "files": "train.txt val.txt images labels.csv",
}
SLIPS = {
    "sections": "solvr:solver Solver:solver netwrok:network transforms:transform tranform:transform dta:data",
    "data": "trian:train vla:val clases:classes class:classes train_dir:train colums:columns color:colour",
    "transform": "crop:crop_size cropsize:crop_size miror:mirror mirorr:mirror sacle:scale",
    "network": "layer:layers presets:preset weight:weights protoxt:prototxt frezee:freeze smoothing:label_smoothing",
    "solver": "baselr:base_lr base-lr:base_lr base_rl:base_lr momentun:momentum epoch:epochs num_epochs:epochs "
    "max_iterations:max_iter batchSize:batch_size size_batch:batch_size policy:lr_policy step_size:stepsize "
    "wieght_decay:weight_decay early_stopping:early_stop gama:gamma warmup_steps:warmup",
    "types": "Convolutoin:Convolution convolution:Convolution Conv:Convolution Pool:Pooling MaxPooling:Pooling "
    "Relu:ReLU RLeU:ReLU Droput:Dropout BatchNormalization:BatchNorm inner_product:InnerProduct Sofmax:Softmax "
    "Concatenate:Concat Embedding:Embed UpSampling:Upsample SelfAttention:Attention Tan:TanH",
    "layer keys": "num_ouput:num_output num_outputs:num_output kernel:kernel_size kernal_size:kernel_size "
    "strides:stride inputs:input bias:bias_term groups:group",
    "keys of a ReLU": "ouput:output outputs:output slope:negative_slope",
    "layers": "cnov1:conv1 conv_2:conv2 conv11:conv1 pool:pool1 fc:fc7 fc8:fc7 fcc7:fc7 fire2/squeeze:fire2/squeeze1x1 "
    "layer1_0_conv:layer1.0.conv 全链接:全连接",
    "presets": "lent:lenet LeNet5:lenet ResNet-50:resnet50 restnet18:resnet18 resnet05:resnet50 cafenet:caffenet "
    "cifar10:cifar10_quick mpl:mlp tabluar:tabular",
    "pipelines": "mytsk:mytask my_task:mytask fashion:fashion_mnist fashion-mnist:fashion_mnist animal:animals jbo:job",
    "classes": "Cat:cat cats:cat dgo:dog hrose:horse aeroplane:airplane retriever:golden_retriever",
    "metrics": "val/acuracy:val/accuracy accuracy:val/accuracy val_loss:val/loss val/acc:val/accuracy",
    "files": "trian.txt:train.txt train.csv:train.txt val:val.txt imgaes:images label.csv:labels.csv",
}
FAR_OFF = {
    "sections": "server sweep trainer metrics callbacks export name logging",
    "data": "transform workers format source cache",
    "transform": "blur padding normalize resample sharpen",
    "network": "pretrained width heads depth features",
    "solver": "scheduler patience verbose beta1 min_lr dropout clip_norm decay workers",
    "types": "Transformer Linear SiLU Mish GroupNorm InstanceNorm Residual Sequential Lambda Permute Dense Stack",
    "layer keys": "filters activation units num_heads padding_mode shape",
    "keys of a ReLU": "num_output num_outputs output_size input_shape",
    "layers": "conv9 norm1 head pool2x2_out block1 classifier fire9/expand",
    "presets": "alexnet densenet unet googlenet resnet34 resnet101 resnet vgg16 mobilenet convnext vit",
    "pipelines": "imagenet mytest cifar plants task2 run",
    "classes": "cow frog bird mouse train bus labrador 小猫",
    "metrics": "val/iou val/mse val/recall loss",
    "files": "test.txt masks classes.csv dev.txt",
}


def names(kind):
    return KNOWN[kind].split() if isinstance(KNOWN[kind], str) else KNOWN[kind]


@pytest.mark.parametrize("kind", KNOWN)
def test_a_slip_gets_the_name_that_was_meant(kind):
    meant = dict(pair.split(":") for pair in SLIPS[kind].split())
    assert {typed: nearest(typed, names(kind)) for typed in meant} == meant


@pytest.mark.parametrize("kind", KNOWN)
def test_a_far_off_word_gets_no_guess(kind):
    assert {word: guess for word in FAR_OFF[kind].split() if (guess := nearest(word, names(kind)))} == {}


def test_without_a_guess_the_known_names_are_listed():
    assert did_you_mean("alexnet", ["lenet", "mlp"]) == "use one of: lenet, mlp"
    assert [nearest(word, ["a", "-"]) for word in ("", "-", "a" * 10**6)] == [None] * 3
