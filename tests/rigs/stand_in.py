"""A fixed model for tests of plumbing, so that no sample has to suit the starter.

Mail gets -2 points, and 6 more for each word of an advance-fee letter. Nothing is escalated,
unless a test asks that all mail is.
"""

import numpy as np

from postsift.engine.content import STARTER
from postsift.engine.content.fast import TABLE_UNITS, FastTier
from postsift.engine.content.features import BUCKETS, word_buckets
from postsift.engine.content.lep import Eigenmap, WordVectors
from postsift.engine.content.model import Calibration, Model
from postsift.engine.content.model_files import load_model, save_model
from postsift.engine.state import StateFolder

NAME = "20000101-000000"


def install_stand_in(state, escalates=False):
    table = np.zeros((BUCKETS, 2), np.int16)
    table[word_buckets([b"beneficiary", b"unclaimed"]), 0] = 6 * TABLE_UNITS[0]
    zeros = np.zeros((1, 1), np.float32)
    words = WordVectors(np.zeros(0, np.uint32), zeros)
    tier = FastTier(table, words, Eigenmap(zeros, zeros, 1.0), zeros[0], -2.0)
    never = 1e9
    calibration = Calibration(0.0, 5.0, 15.0, -never if escalates else never, never, 0.0)
    model = Model((tier,), (1.0,), load_model(STARTER).second, calibration)
    folder = StateFolder(state)
    folder.use_models([folder.add_model(lambda path: save_model(model, path, 0, 0), NAME)])
