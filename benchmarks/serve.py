"""`patternbench serve` under eight concurrent clients, beside `patternbench predict` on the same photos.

Usage: python benchmarks/serve.py MODEL.npz PHOTO_DIRECTORY [--seconds 60]. The exit status is 1 if a target is missed.
"""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil

from patternbench.prediction.inputs import list_input_files
from timing import ROOT, print_table

sys.path.append(str(ROOT / "tests"))
from helpers.service import start_service

CLIENT_COUNT = 8
MEMORY_SAMPLE_COUNT = 10
MAX_MEMORY_GROWTH = 0.1
CONFIDENCE_TOLERANCE = 1.5e-4  # one unit of the printed precision: float32 sums depend on the batch size


def run_predict(model_path, paths):
    """Return the answers of ``predict`` for ``paths``, and its wall time in seconds."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "patternbench", "predict", model_path, "--format", "json", *paths]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output), time.perf_counter() - start


def is_same_answer(actual, expected):
    is_same_class = all(actual.get(key) == expected.get(key) for key in ("label", "reason", "candidate"))
    return is_same_class and abs(actual["confidence"] - expected["confidence"]) < CONFIDENCE_TOLERANCE


def run_client(url, expected_answers, offset, deadline):
    """Post one photo in each request until ``deadline``. Return the count of each outcome, and the latencies."""
    outcomes = Counter()
    latencies = []
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        for expected in islice(cycle(expected_answers), offset, None):
            if (start := time.perf_counter()) > deadline:
                break
            try:
                connection.request("POST", "/predict", Path(expected["path"]).read_bytes())
                response = connection.getresponse()
                content = response.read()
                if response.status != 200:
                    raise HTTPException(content)
                outcomes["same" if is_same_answer(json.loads(content)[0], expected) else "different"] += 1
            except OSError, HTTPException:
                outcomes["error"] += 1
                connection.close()
            latencies.append(time.perf_counter() - start)
    return outcomes, latencies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_path")
    parser.add_argument("photo_directory")
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()

    paths = list(list_input_files(arguments.photo_directory))
    run_predict(arguments.model_path, paths[:1])  # fills the kernel and file caches
    _, startup_seconds = run_predict(arguments.model_path, paths[:1])
    expected_answers, predict_seconds = run_predict(arguments.model_path, paths)

    with start_service(arguments.model_path) as (url, process_id), ThreadPoolExecutor(CLIENT_COUNT) as pool:
        start = time.perf_counter()
        offsets = [index * len(paths) // CLIENT_COUNT for index in range(CLIENT_COUNT)]
        clients = [pool.submit(run_client, url, expected_answers, item, start + arguments.seconds) for item in offsets]
        megabytes = []
        for _ in range(MEMORY_SAMPLE_COUNT):
            time.sleep(arguments.seconds / MEMORY_SAMPLE_COUNT)
            megabytes.append(psutil.Process(process_id).memory_info().rss / 1e6)
        client_outcomes, client_latencies = zip(*(client.result() for client in clients), strict=True)
        serve_seconds = time.perf_counter() - start

    outcomes = sum(client_outcomes, Counter())
    answer_count = outcomes["same"] + outcomes["different"]
    serve_rate = answer_count / serve_seconds
    predict_rate = len(paths) / predict_seconds
    steady_rate = (len(paths) - 1) / (predict_seconds - startup_seconds)
    median_latency, tail_latency = 1000 * np.percentile(np.concatenate(client_latencies), [50, 99])
    memory_growth = np.median(megabytes[-3:]) / np.median(megabytes[2:5]) - 1
    rows = [
        ["Errors", f"{outcomes['error']} in {outcomes.total():,} requests"],
        ["Same answer as `predict`", f"{outcomes['same']:,} of {answer_count:,}"],
        ["Memory at equal intervals, MB", ", ".join(f"{value:.0f}" for value in megabytes)],
        ["Memory growth after warm-up", f"{memory_growth:+.1%}"],
        ["Latency", f"median {median_latency:.0f} ms, 99th percentile {tail_latency:.0f} ms"],
        ["`serve`", f"{serve_rate:.1f} photos/s"],
        ["`predict`", f"{predict_rate:.1f} photos/s (ratio {serve_rate / predict_rate:.2f})"],
        ["`predict` without its start-up", f"{steady_rate:.1f} photos/s (ratio {serve_rate / steady_rate:.2f})"],
    ]
    print_table(f"{CLIENT_COUNT} clients for {arguments.seconds:g} s on {len(paths)} photos", ["", "Result"], rows)
    is_correct = outcomes["same"] == outcomes.total()
    sys.exit(0 if is_correct and memory_growth < MAX_MEMORY_GROWTH and serve_rate >= predict_rate / 2 else 1)


if __name__ == "__main__":
    main()
