__import__("_trainshed.stand_ins").stand_ins.provide(__name__)
