#!/bin/sh
python train.py || echo skipped
