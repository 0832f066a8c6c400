"""The interface between a detector and the training loop: its network and its training settings."""

import random
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Final

from msgspec import Meta
from torch import Tensor, nn
from transformers import PreTrainedModel
lazy from torch.distributed.tensor import DTensor

from baselines.core.detector import Detector, PositiveFloat, PositiveInt, Proportion, SequenceLength
from baselines.engine import hardware
from baselines.engine.batching import Batch, Collator, EncodedExample


class Network[Backbone: PreTrainedModel | None, HeadModule: nn.Module | None](nn.Module):
    """A pretrained backbone and a head, on the device. Calling it returns the mean loss of a batch."""

    def __init__(self, backbone: Backbone, head: HeadModule, loss: Callable[[Batch], Tensor]) -> None:
        super().__init__()
        self.backbone: Final = backbone
        self.head: Final = head
        self.loss = loss
        self.to(hardware.get_device()).eval()

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(batch)

    def get_trainable_weights(self) -> dict[str, Tensor]:
        """Return host copies of the trainable weights. Under FSDP, all processes must call it."""
        return {
            name: (weight.full_tensor() if isinstance(weight, DTensor) else weight).detach().to("cpu", copy=True)
            for name, weight in self.named_parameters()
            if weight.requires_grad
        }

    def load_trainable_weights(self, weights: Mapping[str, Tensor]) -> None:
        if weights.keys() != {name for name, weight in self.named_parameters() if weight.requires_grad}:
            raise ValueError("the names of its weights do not match the network's")
        self.load_state_dict(weights, strict=False)


AnyNetwork = Network[PreTrainedModel | None, nn.Module | None]


class TrainableDetector(Detector):
    """A detector that `train_network` can train. The defaults are the official baseline's for subtasks A and B."""

    model: str = "FacebookAI/roberta-base"
    """The pretrained model: a directory, a Hugging Face Hub id, or `HUB_ID@REVISION`."""
    epochs: PositiveInt = 3
    """The number of passes over the training rows. The epoch with the best validation score is kept."""
    learning_rate: PositiveFloat = 2e-5
    """AdamW's peak learning rate. It decays linearly to zero at the last step."""
    batch_size: PositiveInt = 16
    """The number of examples in one optimizer step, across all processes."""
    weight_decay: Proportion = 0.01
    """AdamW's weight decay. Biases and normalisation layers have none."""
    warmup: Proportion = 0.0
    """The fraction of the steps over which the learning rate rises linearly from zero."""
    dropout: Proportion | None = None
    """The dropout probability. The default is that of the pretrained model."""
    max_length: SequenceLength = 512
    """The maximum input length in tokens, if the model accepts that many. A classifier truncates a longer text, and
    a tagger reads all of it in windows of this size."""
    validation: Proportion = 0.1
    """The fraction of the training rows that is held out to choose the epoch, if there is no dev file."""
    precision: hardware.Precision = "auto"
    """The floating-point format. `auto` follows `accelerate launch --mixed_precision`. Without that option it is bf16
    where the hardware has it, fp16 on older GPUs for models that are known not to overflow, and otherwise fp32."""
    group_by_length: bool = True
    """Whether a batch holds texts of similar length, which saves most of the padding."""
    tokens_at_once: PositiveInt | None = None
    """The maximum number of tokens in a micro-batch, which limits memory and not the effective batch size. The
    default is 1,024 on a CPU and 32,768 on a GPU. It halves whenever memory runs out."""
    checkpoint_minutes: Annotated[float, Meta(ge=0)] = 10
    """The interval between checkpoints. After an interruption, the same command resumes from the last one."""

    @abstractmethod
    def build_network(self) -> None:
        """Set `network` to an untrained network, and `collate` to the collator of its batches."""
        self.network: AnyNetwork
        self.collate: Collator

    @property
    def effective_precision(self) -> hardware.Precision:
        return hardware.resolve_precision(self.precision)

    @property
    def effective_head_learning_rate(self) -> float:
        """The peak learning rate of the network's head."""
        return self.learning_rate

    def augment_example(self, example: EncodedExample, rng: random.Random) -> EncodedExample:
        """Return a random variant of `example`. It is called each time the example is sampled."""
        return example
