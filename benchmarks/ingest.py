"""Time whole `lus ingest` processes beside plain scripts, and print Markdown tables.

    python benchmarks/ingest.py DICOM_FOLDER [--videos FOLDER] [--parts formats,tools,cohort,long,scale]

DICOM_FOLDER holds JPEG cines and stills, one folder for each patient, and FOLDER holds cropped lung videos. `formats`
times lus and the fastest plain script on each kind of file, and `tools` times other tools on JPEG cines. The other
parts measure time and memory. Linux only; DCMTK is timed if it is installed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
from drawn_screens import write_screens
from pydicom import dcmread
from pydicom.encaps import encapsulate, generate_frames
from pydicom.uid import RLELossless

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.dicoms import rle

WORKERS = len(os.sched_getaffinity(0))
SCREENS = 20  # Four clips for each of five layouts.
RIVALS = {
    "script": "Plain script: `iter_pixels`, Pillow plugin, OpenCV",
    "simpleitk": "SimpleITK, OpenCV",
    "dcmtk": "DCMTK `dcmj2pnm`",
    "pydicom": "pydicom's defaults: `pixel_array`, Pillow",
    "video": "Plain script: OpenCV",
}


def timed(command):
    """Wall seconds, and the peak memory in MB of the main process and of its largest child."""
    os.sync()
    started, main_mb, child_mb = time.perf_counter(), 0, 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        main_mb = max(main_mb, peak_mb(process.pid))
        child_mb = max([child_mb, *(peak_mb(child.pid) for child in process.children())])
        try:
            process.wait(0.1)
        except psutil.TimeoutExpired:
            continue
    if process.returncode:
        sys.exit(f"{command} ended with status {process.returncode}")
    return time.perf_counter() - started, main_mb, child_mb


def peak_mb(pid):
    try:
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
    except (OSError, IndexError):
        return 0


def lus(source, out):
    return timed([sys.executable, "-m", "luscli", "ingest", source, "--workspace", out, "--workers", str(WORKERS)])


def compare(title, source, rivals, scratch):
    out = scratch / "out"
    for path in source.rglob("*"):
        if path.is_file():
            path.read_bytes()  # Every contender finds the files in the page cache.
    seconds, frames = lus(source, out)[0], len(list(out.glob("frames/*/*.png")))
    print(f"| {title}, {frames:,} frames | **lus** | {seconds:.1f} | {frames / seconds:.0f} | |")
    for rival in rivals:
        shutil.rmtree(out)
        script = Path(__file__).with_name("ingest_rivals.py")
        theirs = timed([sys.executable, script, rival, source, out, str(WORKERS)])[0]
        if len(list(out.glob("*.png"))) != frames:
            sys.exit(f"{rival} wrote another number of frames than lus")
        print(f"| | {RIVALS[rival]} | {theirs:.1f} | {frames / theirs:.0f} | {theirs / seconds:.2f}x |", flush=True)
    shutil.rmtree(out)


def sample(files, folder, convert=None):
    folder.mkdir()
    for number, path in enumerate(files):
        dataset = dcmread(path)
        if convert:
            convert(dataset)
        dataset.save_as(folder / f"{number}.dcm")
    return folder


def uncompressed(dataset):
    if dataset.file_meta.TransferSyntaxUID.is_compressed:
        dataset.decompress(generate_instance_uid=False)


def run_length(dataset):
    uncompressed(dataset)
    frames = dataset.pixel_array if dataset.get("NumberOfFrames", 1) > 1 else [dataset.pixel_array]
    dataset.PixelData = encapsulate([rle(np.asarray(frame)) for frame in frames])
    dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    dataset.file_meta.TransferSyntaxUID = RLELossless


def long_cine(files, folder, n_frames):
    """The cine with the largest picture, looped."""
    headers = {path: dcmread(path, stop_before_pixels=True) for path in files}
    dataset = dcmread(max((p for p in files if headers[p].get("NumberOfFrames", 1) > 1), key=lambda p: headers[p].Rows))
    frames = list(generate_frames(dataset.PixelData, number_of_frames=dataset.NumberOfFrames))
    dataset.PixelData, dataset.NumberOfFrames = encapsulate(list(islice(cycle(frames), n_frames))), n_frames
    folder.mkdir()
    dataset.save_as(folder / "long.dcm")
    return folder


def multiplied(files, folder, times):
    """Copies of the cohort under other patient ids."""
    folder.mkdir()
    for number, path in enumerate(files):
        dataset = dcmread(path)
        patient_id, study = dataset.PatientID, dataset.StudyInstanceUID
        for copy in range(times):
            dataset.PatientID, dataset.StudyInstanceUID = f"{patient_id}-{copy}", f"{study[:60]}.{copy}"
            dataset.PatientBirthDate = f"19{30 + copy}0102"
            dataset.save_as(folder / f"{copy}-{number}.dcm")
    return folder


def measure(title, source, out):
    """Ingest, and then each curation command on the result."""
    rows = [("ingest", lus(source, out)), ("ingest again", lus(source, out))]
    for command in (["split"], ["audit", "--html", out / "audit.html"], ["status"]):
        rows.append((command[0], timed([sys.executable, "-m", "luscli", *command, "--workspace", out])))
    title += f", {len(list(out.glob('frames/*/*.png'))):,} frames"
    for name, (seconds, main_mb, worker_mb) in rows:
        print(f"| {title} | {name} | {seconds:.1f} | {main_mb} | {worker_mb or ''} |", flush=True)
        title = ""
    shutil.rmtree(out)


def formats(files, videos, seed, scratch):
    """Yield a title, a folder and the plain script for each kind of file. A folder is made when its turn comes."""
    folder = scratch / "in"
    yield "JPEG cines and stills, every 3rd file", sample(files[::3], folder), "script"
    yield "Uncompressed RGB, every 7th file", sample(files[::7], folder, uncompressed), "script"
    yield "RLE, every 15th file", sample(files[::15], folder, run_length), "script"
    if videos:
        clips = sorted(path for path in videos.rglob("*") if path.is_file())
        folder.mkdir()
        for number, clip in enumerate(clips[::2]):
            shutil.copy(clip, folder / f"{number}{clip.suffix}")
        yield "Small videos, every 2nd file", folder, "video"
        clips = clips[:: max(len(clips) // SCREENS, 1)][:SCREENS]
        yield "Full screens as videos", write_screens(clips, folder, as_cines=False, seed=seed), "video"
        yield "Full screens as JPEG cines", write_screens(clips, folder, as_cines=True, seed=seed), "script"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dicom", type=Path)
    parser.add_argument("--videos", type=Path)
    parser.add_argument("--parts", default="formats")
    parser.add_argument("--seed", type=int, default=1, help="of the full screens; the code was tuned on seed 0")
    parser.add_argument("--times", type=int, default=12, help="copies of the cohort, for the part `scale`")
    options = parser.parse_args()
    parts, files = options.parts.split(","), sorted(path for path in options.dicom.rglob("*") if path.is_file())
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        print(f"{WORKERS} workers\n")
        if {"formats", "tools"} & set(parts):
            print("| Input | Tool | Seconds | Frames a second | lus is faster by |\n|---|---|---|---|---|")
        if "formats" in parts:
            for title, folder, rival in formats(files, options.videos, options.seed, scratch):
                compare(title, folder, [rival], scratch)
                shutil.rmtree(folder)
        if "tools" in parts:
            tools = ["script", "simpleitk", *["dcmtk"] * bool(shutil.which("dcmj2pnm")), "pydicom"]
            compare("JPEG cines and stills, every 7th file", sample(files[::7], scratch / "jpeg"), tools, scratch)
        if {"cohort", "long", "scale"} & set(parts):
            print("\n| Input | Command | Seconds | Main process, MB | Largest worker, MB |\n|---|---|---|---|---|")
        if "cohort" in parts:
            measure("The cohort", options.dicom, scratch / "cohort-out")
        if "long" in parts:
            measure("One long cine", long_cine(files, scratch / "long", 5000), scratch / "long-out")
        if "scale" in parts:
            cohort = multiplied(files, scratch / "many", options.times)
            measure(f"The cohort, {options.times} times", cohort, scratch / "many-out")


if __name__ == "__main__":
    main()
