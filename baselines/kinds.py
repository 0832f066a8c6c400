"""The built-in detector kinds. Saved models store the key, so a key never changes; a class may be renamed or moved.

`baselines/__init__.py` registers this table. Lower packages query the registry, so they do not depend on the detectors.
"""

BUILTIN_KINDS = {
    "binoculars": "baselines.detectors.classification.likelihood:BinocularsDetector",
    "changepoint": "baselines.detectors.boundary.changepoint.detector:ChangepointDetector",
    "contrast": "baselines.detectors.classification.frozen:ContrastDetector",
    "embedding": "baselines.detectors.classification.frozen:SentenceEmbeddingDetector",
    "encoder": "baselines.detectors.classification.encoder:EncoderClassifier",
    "ensemble": "baselines.ensembles.voting:VotingEnsemble",
    "fast-detectgpt": "baselines.detectors.classification.likelihood:FastDetectGptDetector",
    "fine-tuned": "baselines.detectors.adapters.fine_tuned:FineTunedAdapter",
    "function": "baselines.detectors.adapters.function:FunctionAdapter",
    "fusion": "baselines.ensembles.fusion:FusionEnsemble",
    "gltr": "baselines.detectors.classification.frozen:GltrDetector",
    "gptzero": "baselines.detectors.classification.gptzero:GptZeroDetector",
    "llmixtic": "baselines.detectors.classification.llmixtic:LlmixticClassifier",
    "majority": "baselines.detectors.majority:MajorityBaseline",
    "nela": "baselines.detectors.classification.stylometry:NelaDetector",
    "ngram": "baselines.detectors.classification.ngram:Ngram",
    "outlier": "baselines.detectors.classification.outlier:OutlierDetector",
    "passage-probe": "baselines.detectors.classification.passage_probe:PassageProbe",
    "patterns": "baselines.detectors.classification.ngram:MaskedNgram",
    "probe": "baselines.detectors.classification.frozen:ProbeDetector",
    "prompt": "baselines.detectors.classification.seq2seq:PromptedClassifier",
    "regression": "baselines.detectors.boundary.regression:BoundaryRegressor",
    "scikit-learn": "baselines.detectors.adapters.scikit_learn:ScikitLearnAdapter",
    "seq2seq": "baselines.detectors.classification.seq2seq:Seq2SeqClassifier",
    "stylistic": "baselines.detectors.classification.stylometry:StylisticDetector",
    "tagger": "baselines.detectors.boundary.tagger:BoundaryTagger",
    "token-profile": "baselines.detectors.classification.frozen:TokenProfileDetector",
}
