"""Plain scripts that turn a folder of DICOM or video into 616x480 grey PNG frames, on a process pool.

    python benchmarks/ingest_rivals.py {script,pydicom,simpleitk,dcmtk,video} IN OUT WORKERS

None of them finds the scan area, removes text, hashes anything or writes a manifest.
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2

SIZE = (616, 480)


def write_all(frames, out):
    cv2.setNumThreads(1)
    for index, frame in enumerate(frames):
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if frame.ndim == 3 else frame
        cv2.imwrite(f"{out}_{index}.png", cv2.resize(grey, SIZE, interpolation=cv2.INTER_AREA))


def script(path, out):
    """The fastest: pydicom's iter_pixels with the Pillow plugin for JPEG, then OpenCV."""
    from pydicom.filereader import read_file_meta_info
    from pydicom.pixels import iter_pixels
    from pydicom.uid import JPEGBaseline8Bit

    plugin = "pillow" if read_file_meta_info(path).TransferSyntaxUID == JPEGBaseline8Bit else ""
    write_all(iter_pixels(path, decoding_plugin=plugin), out)


def pydicom(path, out):
    """As the tutorials have it: pixel_array, then Pillow."""
    from PIL import Image
    from pydicom import dcmread

    dataset = dcmread(path)
    frames = dataset.pixel_array if dataset.get("NumberOfFrames", 1) > 1 else [dataset.pixel_array]
    for index, frame in enumerate(frames):
        Image.fromarray(frame).convert("L").resize(SIZE).save(f"{out}_{index}.png")


def simpleitk(path, out):
    import SimpleITK

    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    write_all(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(path), imageIO="GDCMImageIO")), out)


def dcmtk(path, out):
    with tempfile.TemporaryDirectory(dir=out.parent) as folder:
        size = ["+Sxv", str(SIZE[0])]
        subprocess.run(
            ["dcmj2pnm", "--all-frames", "--grayscale", "--write-png", *size, path, f"{folder}/f"], check=True
        )
        for frame in Path(folder).iterdir():
            frame.rename(f"{out}_{frame.name}")


def video(path, out):
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])

    def frames():
        while (frame := capture.read()[1]) is not None:
            yield frame

    write_all(frames(), out)


if __name__ == "__main__":
    rival, source, target, workers = sys.argv[1:]
    files = sorted((path for path in Path(source).rglob("*") if path.is_file()), key=lambda path: -path.stat().st_size)
    Path(target).mkdir()
    with ProcessPoolExecutor(int(workers)) as pool:
        list(pool.map(globals()[rival], files, [Path(target, str(number)) for number in range(len(files))]))
