"""Call `compute_reward` as TRL does, on completions that reason before they answer. Only the call is `working`."""

import json
import sys
import time
from itertools import cycle, islice

from pyarrow.parquet import read_table
from shared import record_measurements

from pgt_bench import compute_reward

path, completion_count = sys.argv[1:]
truths = list(islice(cycle(read_table(path, columns=["ground_truth"])[0].to_pylist()), int(completion_count)))
completions = [
    f"Attempt {index}: I compare the positions of the markers first. The answer is {json.loads(truth)['target']}."
    for index, truth in enumerate(truths)
]
start_time = time.perf_counter()
rewards = compute_reward(completions=completions, ground_truth=truths)
record_measurements(working=round(time.perf_counter() - start_time, 2), mean_reward=sum(rewards) / len(rewards))
