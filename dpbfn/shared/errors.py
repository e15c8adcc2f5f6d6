"""The errors that users see. Each message names the cause, the file and the remedy."""


class DpbfnError(Exception):
    """The root of the family. `details` is for the log."""

    details = ""


class InputError(DpbfnError):
    """Imagery, labels or settings that cannot be used."""


class PixelSizeNeededError(InputError):
    """Imagery with no georeference: the caller must say how large a pixel is."""


class ClassesNeededError(InputError):
    """Labels in which it is unclear what is road: the caller must name the classes."""


class LayerNeededError(InputError):
    """A vector file in which no layer is plainly the roads: the caller must name one."""


class TooFewLabelsError(InputError):
    """Labels with too little road to learn from."""


class OffsetError(InputError):
    """Road lines that are too far from the roads in the imagery to be matched with them."""


class ModelError(DpbfnError):
    """A model file that is missing, damaged or too new."""


class OutputError(DpbfnError):
    """A result that cannot be written."""


class ExistsError(OutputError):
    """An output that is there already: the caller may allow overwriting."""


class EngineError(DpbfnError):
    """The engine could not be installed or started, or it died."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch, cuDNN and cuBLAS say so in several ways, all of them RuntimeErrors."""
    words = ("out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED", "DefaultCPUAllocator: ")
    return isinstance(error, MemoryError) or any(word in str(error) for word in words)


class CancelledError(DpbfnError):
    """The user stopped the job."""
