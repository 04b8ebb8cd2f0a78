#!/bin/bash
set -e
cd /tmp
cd -
python /opt/ml/code/train.py --epochs 2 > /tmp/log 2>&1
python /opt/ml/code/train.py --to {1..3}
python train.py --epochs a#b
