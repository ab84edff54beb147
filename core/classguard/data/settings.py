"""Which images to use."""

from pydantic import Field

from classguard.options import Options, Source


class DataSettings(Options):
    data: Source = Field(
        description="A folder with a subfolder per class, an .npz file (images, labels and "
        "optionally classes), or demo:fashion-mnist."
    )
    limit: int | None = Field(None, gt=0, description="Use a seeded sample of this many images.")
