#!/bin/sh
set -e
python train.py
echo done
