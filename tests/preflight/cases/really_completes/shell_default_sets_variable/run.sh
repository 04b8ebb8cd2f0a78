#!/bin/bash
: "${RANK:=0}"
export RANK
python train.py
