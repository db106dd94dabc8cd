"""The script that a lab would write instead: python -m benchmarks.plain_labeller BAG SET

rosbags, OpenCV and h5py, with the nearest pose within 20 ms. It is written with care: one pass,
one uncompressed array for all images, nothing copied that need not be.
"""

import sys
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np
from rosbags.highlevel import AnyReader


def main(bag: str, output: str) -> None:
    stamps: list[float] = []
    poses = []
    with AnyReader([Path(bag)]) as reader, h5py.File(output, 'w') as file:
        wanted = [c for c in reader.connections if c.topic in ('/image', '/rov')]
        count = sum(c.msgcount for c in wanted if c.topic == '/image')
        for connection, _, raw in reader.messages(wanted):
            msg: Any = reader.deserialize(raw, connection.msgtype)
            seconds = msg.header.stamp.sec + msg.header.stamp.nanosec / 1e9
            if connection.topic == '/rov':
                p = msg.pose.position
                q = msg.pose.orientation
                poses.append((seconds, p.x, p.y, p.z, q.x, q.y, q.z, q.w))
                continue
            if hasattr(msg, 'format'):
                image = cv2.imdecode(msg.data, cv2.IMREAD_COLOR)
            else:
                image = cv2.cvtColor(msg.data.reshape(msg.height, -1, 3), cv2.COLOR_RGB2BGR)
            if not stamps:
                images = file.create_dataset('images', (count, *image.shape), np.uint8)
            images[len(stamps)] = image
            stamps.append(seconds)
        table = np.array(poses)
        nearest = np.interp(stamps, table[:, 0], np.arange(len(table))).round().astype(int)
        close = np.abs(table[nearest, 0] - stamps) <= 0.02
        file['stamps'] = stamps
        file['poses'] = np.where(close[:, None], table[nearest, 1:], np.nan)


if __name__ == '__main__':
    main(*sys.argv[1:])
