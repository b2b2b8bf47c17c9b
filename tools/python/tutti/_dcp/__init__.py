"""Reads and writes what surrounds the data in PyTorch's distributed checkpoints (DCP).

The converter in tools/checkpoint copies the data itself, and calls this package through
tools/python/checkpoint.cpp.

    contents.py    What the two sides exchange, and the error that names a file
    pickles.py     Loads pickles, and allows only known classes
    chunk_zip.py   The zip from torch.save that holds one chunk
    reader.py      Reads .metadata, and finds the data of each chunk
    writer.py      Completes the chunks of an output, and writes its .metadata
"""

from tutti._dcp.contents import FileError
from tutti._dcp.reader import Source, read_tensor
from tutti._dcp.writer import finish

__all__ = ["FileError", "Source", "finish", "read_tensor"]
