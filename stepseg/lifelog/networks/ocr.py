"""PP-OCR, whose weights come inside the rapidocr package."""

from typing import TYPE_CHECKING, Any

import numpy as np

from stepseg._utils.optional_dependencies import require_extra
from stepseg._utils.threads import count_usable_cores

if TYPE_CHECKING:
    from PIL.Image import Image

OCR_SIDE = 960  # Text is looked for at this size, and read at up to twice that.
OCR_CONFIDENCE = 0.8


class TextReader:
    def __init__(self) -> None:
        require_extra("lifelog", "reading text in photos", "rapidocr")
        from rapidocr import RapidOCR

        self._engine: Any = RapidOCR(
            params={
                "Global.log_level": "critical",
                "Global.use_cls": False,
                "Global.text_score": OCR_CONFIDENCE,
                "Det.limit_type": "max",
                "Det.limit_side_len": OCR_SIDE,
                "EngineConfig.onnxruntime.intra_op_num_threads": count_usable_cores(),
                "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
            }
        )

    def read(self, image: "Image") -> str:
        if min(image.size) < 16 or max(image.size) > 30 * min(image.size):
            return ""
        blue_first = np.ascontiguousarray(np.asarray(image)[:, :, ::-1])
        return " ".join(getattr(self._engine(blue_first), "txts", None) or ())
