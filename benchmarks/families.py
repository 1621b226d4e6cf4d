"""Writes nets of other families than those in benchmarks/nets, at odd batch sizes."""

from __future__ import annotations

from collections.abc import Callable


class Writer:
    """Each method adds layers and returns the name of their last top."""

    def __init__(self, name: str, data: list[int], label: list[int]) -> None:
        shapes = " ".join("shape { " + " ".join(f"dim: {size}" for size in shape) + " }" for shape in (data, label))
        self.lines = [
            f'name: "{name}"',
            f'layer {{ name: "input" type: "Input" top: "data" top: "label" input_param {{ {shapes} }} }}',
        ]

    def layer(self, kind: str, bottoms: list[str], settings: str = "", top: str = "") -> str:
        name = f"{kind.lower()}{len(self.lines) - 1}"
        wiring = " ".join(f'bottom: "{bottom}"' for bottom in bottoms)
        self.lines.append(f'layer {{ name: "{name}" type: "{kind}" {wiring} top: "{top or name}" {settings} }}')
        return top or name

    def conv(
        self, x: str, outputs: int, kernel: int, stride: int = 1, bias: bool = True, up: bool = False, group: int = 1
    ) -> str:
        fields = f"num_output: {outputs} kernel_size: {kernel} stride: {stride} pad: {(kernel - 1) // 2}"
        fields += f' group: {group} bias_term: {str(bias).lower()} weight_filler {{ type: "xavier" }}'
        return self.layer("Deconvolution" if up else "Convolution", [x], f"convolution_param {{ {fields} }}")

    def relu(self, x: str, kind: str = "ReLU") -> str:
        return self.layer(kind, [x], top=x)

    def norm_relu(self, x: str, in_place: bool = True) -> str:
        y = self.layer("BatchNorm", [x], top=x if in_place else "")
        return self.relu(self.layer("Scale", [y], "scale_param { bias_term: true }", y))

    def pool(self, x: str, kind: str, kernel: int) -> str:
        return self.layer("Pooling", [x], f"pooling_param {{ pool: {kind} kernel_size: {kernel} stride: 2 pad: 0 }}")

    def global_pool(self, x: str) -> str:
        return self.layer("Pooling", [x], "pooling_param { pool: AVE global_pooling: true }")

    def product(self, x: str, outputs: int) -> str:
        settings = f'inner_product_param {{ num_output: {outputs} weight_filler {{ type: "xavier" }} }}'
        return self.layer("InnerProduct", [x], settings)

    def finish(self, x: str, loss: str = "SoftmaxWithLoss") -> str:
        self.layer(loss, [x, "label"], top="loss")
        return "\n".join(self.lines) + "\n"


def fire() -> str:
    net = Writer("fire", [117, 3, 227, 227], [117])
    x = net.relu(net.conv("data", 64, 3, 2))
    for module, squeeze in enumerate([16, 16, 32, 32, 48, 48, 64, 64]):
        if module in (0, 2, 4):
            x = net.pool(x, "MAX", 3)
        x = net.relu(net.conv(x, squeeze, 1))
        x = net.layer("Concat", [net.relu(net.conv(x, 4 * squeeze, kernel)) for kernel in (1, 3)])
    x = net.layer("Dropout", [x], "dropout_param { dropout_ratio: 0.5 }", x)
    return net.finish(net.global_pool(net.relu(net.conv(x, 1000, 1))))


def dense() -> str:
    net = Writer("dense", [53, 3, 224, 224], [53])
    x, channels = net.pool(net.norm_relu(net.conv("data", 64, 7, 2, bias=False)), "MAX", 3), 64
    for block, layers in enumerate([6, 12, 24, 16]):
        if block > 0:
            channels //= 2
            x = net.pool(net.conv(net.norm_relu(x, in_place=False), channels, 1, bias=False), "AVE", 2)
        for _ in range(layers):
            y = net.conv(net.norm_relu(x, in_place=False), 128, 1, bias=False)
            x, channels = net.layer("Concat", [x, net.conv(net.norm_relu(y), 32, 3, bias=False)]), channels + 32
    return net.finish(net.product(net.global_pool(net.norm_relu(x, in_place=False)), 1000))


def preactivation() -> str:
    net = Writer("preactivation", [101, 3, 32, 32], [101])
    x = net.conv("data", 16, 3, bias=False)
    for stage, width in enumerate([64, 128, 256]):
        for block in range(4):
            stride = 2 if stage > 0 and block == 0 else 1
            active = net.norm_relu(x, in_place=False)
            shortcut = net.conv(active, width, 1, stride, bias=False) if block == 0 else x
            y = net.conv(net.norm_relu(net.conv(active, width, 3, stride, bias=False)), width, 3, bias=False)
            x = net.layer("Eltwise", [shortcut, y])
    return net.finish(net.product(net.global_pool(net.norm_relu(x, in_place=False)), 100))


def prelu_residual() -> str:
    net = Writer("prelu_residual", [171, 3, 112, 96], [171])
    x = "data"
    for width, blocks in [(64, 1), (128, 2), (256, 4), (512, 1)]:
        x = net.relu(net.conv(x, width, 3, 2), "PReLU")
        for _ in range(blocks):
            y = net.relu(net.conv(x, width, 3), "PReLU")
            x = net.layer("Eltwise", [x, net.relu(net.conv(y, width, 3), "PReLU")])
    return net.finish(net.product(net.product(x, 512), 10572))


def encoder_decoder() -> str:
    net = Writer("encoder_decoder", [19, 3, 256, 256], [19, 1, 256, 256])
    x, skips = "data", []
    for width in [32, 64, 128, 256]:
        skips.append((net.relu(net.conv(net.relu(net.conv(x, width, 3)), width, 3)), width))
        x = net.pool(skips[-1][0], "MAX", 2)
    x = net.relu(net.conv(x, 512, 3))
    for skip, width in reversed(skips):
        x = net.layer("Concat", [skip, net.relu(net.conv(x, width, 4, 2, up=True))])
        x = net.relu(net.conv(x, width, 3))
    return net.finish(net.conv(x, 1, 1), "SigmoidCrossEntropyLoss")


def grouped() -> str:
    net = Writer("grouped", [61, 3, 224, 224], [61])
    x = net.pool(net.norm_relu(net.conv("data", 64, 7, 2, bias=False)), "MAX", 3)
    for stage, width in enumerate([128, 256, 512, 1024]):
        x = net.norm_relu(net.conv(x, 2 * width, 1, 2 if stage > 0 else 1, bias=False))
        for kernel, group in [(3, 32), (3, 32), (5, width)]:
            y = net.norm_relu(net.conv(x, width, 1, bias=False))
            y = net.norm_relu(net.conv(y, width, kernel, bias=False, group=group))
            x = net.layer("Eltwise", [x, net.norm_relu(net.conv(y, 2 * width, 1, bias=False))])
    return net.finish(net.product(net.global_pool(x), 1000))


FAMILIES: dict[str, Callable[[], str]] = {
    family.__name__: family for family in (fire, dense, preactivation, prelu_residual, encoder_decoder, grouped)
}
