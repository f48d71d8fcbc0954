"""Each score's key in words, with its unit. A share is from 0 to 1."""

from som_ros.evaluate.beam_scores import ARRAY_SIZES, OUTAGE_RATE

_STATES = ("los", "in line of sight"), ("nlos", "when blocked")
_WAYS = ("handover", "with the scheme's choice of pole"), ("reactive", "when switching on measured power")

MEANINGS = {
    "samples": "Number scored",
    "coverage": "Share with a valid answer",
    "angle_error_mean_rad": "Mean error of the angle (rad)",
    "angle_error_std_rad": "Standard deviation of that error (rad)",
    "angle_error_near_rad": "Mean error within 15° of broadside (rad)",
    "rate_share": "Share of the rate of perfect beam alignment",
    "rate_share_any_id": "The same, counting beams that have no vehicle id",
    "top1": "Share with the best beam first",
    "top3": "Share with it among the first three",
    "top5": "Share with it among the first five",
    "dba": "DeepSense 6G's distance-based accuracy, 1 at best",
    "power_loss_db": "Mean loss against the best beam (dB)",
    "wrong_vehicle": "Share of beams that were on another vehicle",
    "interval_95": "Share of true angles in the predicted 95% interval",
    "angle_std_mean_rad": "Mean predicted standard deviation (rad)",
    "probes_mean": "Mean number of beams that it asks to probe",
    "probes_success": "Share with the best beam among those",
    **{
        f"rate_{key}_{size}": f"{word} rate, {size} antennas (bit/s/Hz)"
        for size in ARRAY_SIZES
        for key, word in (("mean", "Mean"), ("max", "Highest"), ("min", "Lowest"))
    },
    **{f"outage_{size}": f"Share under {OUTAGE_RATE:g} bit/s/Hz, {size} antennas" for size in ARRAY_SIZES},
    "traced_samples": "Number of slots",
    "traced_coverage": "Share with a valid beam",
    "traced_rate_share": "Share of the best beam's rate",
    "traced_loss_db": "Mean loss against the best beam (dB)",
    "blocked_share": "Share with no line of sight",
    "blocked_coverage": "Share of blocked slots with a valid beam",
    "blocked_loss_db": "Mean loss while blocked (dB)",
    "blockages": "Number of blockages of 0.2 s or more",
    "blockage_warned": "Share of those announced 300 ms ahead",
    "blockage_false_alarms": "Share of warnings that no blockage follows in 1.5 s",
    "gain_error_db": "Median error of the expected gain (dB)",
    "confident_wrong": "Share of beams that lose over 6 dB with no warning",
    "handover_samples": "Number of slots",
    **{f"{way}_outage_s": f"Outage {words} (s)" for way, words in _WAYS},
    **{f"{way}_switches": f"Number of switches {words}" for way, words in _WAYS},
    **{f"{way}_rate_share": f"Share of the best pole's rate {words}" for way, words in _WAYS},
    "unavoidable_outage_s": "Time in which every pole's chosen beam was in outage (s)",
    "handover_disputed": "Share of slots in which the poles disagree",
    "pathless": "Number with no ray-traced path",
    "scatterer_accuracy": "Accuracy P of the scatterer counts, 1 at best",
    "seed_agreement": "P of one seed of the ray tracer against another",
    "binary_accuracy": "Share of clusters rightly given any scatterer or none",
    "count_accuracy": "Share of clusters with the exact count",
    "labels_off_clusters": "Share of true scatterers that lie on no cluster",
    "dynamic_precision": "Precision of the moving clusters",
    "dynamic_recall": "Recall of the moving clusters",
    "los_state_accuracy": "Accuracy of the LOS/NLOS state",
    **{
        f"gain_error_{state}{key}_db": f"{word} error of the gain {words} (dB)"
        for state, words in _STATES
        for key, word in (("", "Median"), ("_mean", "Mean"), ("_p90", "90th-percentile"))
    },
    "delay_spread_error_ns": "Median error of the delay spread (ns)",
    "pdp_overlap": "Overlap of the multipath power delay profiles, 1 at best",
    "ricean_factor_error_db": "Median error of the Ricean factor (dB)",
    "time_correlation_error": "Mean error of the time correlation",
    "frequency_correlation_error": "Mean error of the frequency correlation",
    "doppler_overlap": "Overlap of the Doppler spectra, 1 at best",
    "gain_interval_95": "Share of true gains in the predicted 95% interval",
    **{
        f"gain_std_{state}_db": f"Median predicted standard deviation {words} (dB)"
        for state, words in _STATES
    },
    "los_brier": "Brier score of the line-of-sight probability, 0 at best",
    "ok_share": "Share whose status is OK",
}
