LS-OT: prediction on real pairs
-------------------------------

Suite ``lsot_pairs``, with default settings. ``DATA`` contains a CSV file for each pair, and
``pairs.json``, which gives each pair's ``inputs``, ``response``, ridge's ``max_lag``, and any known range
of the ``gain``. A model is fitted on the first 70% of the rows, and predicts the rest from ``X`` alone.

.. csv-table:: RMSE over that of the better of ridge on all lags and ARX (``prediction``)
   :header: Pairs, Geometric mean, Worst, One step ahead over ARX

   "19 used in the design, mostly physical processes", 0.90, 1.45, 1.12
   "54 more used in the design, mostly economic and environmental", 0.98, 2.4,
   "14 others, of all those kinds", 0.91, 2.9, 0.99

The pairs come from DaISy, from the data sets of R and Python packages, and from the textbooks of Box and Jenkins
and of Shumway and Stoffer. The last 14 chose no default, except for the penalty on seasons in the test of a
relation, which did not change these figures. The two worst ratios are those of real relations that were not
detected. One step ahead, ``update`` gets up to 300 test rows in turn. The slowest of the 19 fits takes 1.9 s.

.. csv-table:: Pairs whose first input keeps its delay type, with a gain inside the original interval (``stability``)
   :header: Pairs, 5% of the rows dropped, 1% noise added

   the 19, 18, 18
   the 14, 10, 13

LS-OT on real series
--------------------

Suite ``lsot_real``, with default settings and no window. ``DATA`` contains a CSV file for each pair,
under the names and columns that the script lists. These pairs were used to design the model,
so results on new ones may be worse.

Each reference delay below comes from a measured speed and the geometry, never from the pair. The
baseline is the lag of the highest correlation in a moving window, at the best of four widths.

.. csv-table:: Correlation of ``lags_`` with the reference (``time_varying``)
   :header: Pair, Gain, LS-OT, Windowed correlation

   "Solar wind, Wind to MMS (NASA)", 1.01, 0.96, 0.64
   "The same, a second component", 1.01, 0.93, 0.59
   "Solar wind, ACE to OMNI (NASA)", 0.99, 0.63, 0.09
   Sewer in Malmö (Saagi and others), 0.75, time-invariant, 0.28
   Heat network (Austrian Institute of Technology), 0.65, time-invariant, 0.26

.. csv-table:: R² on the last 30%, compared with ridge on 12, 24, 48 and 96 lags (``time_invariant``)
   :header: Pair, Delay type, LS-OT, Worst ridge, Best ridge

   Gas furnace (Box and Jenkins), spread, 0.610, 0.609, 0.629
   Hair dryer (Ljung; DaISy), spread, 0.990, 0.974, 0.981
   Heat exchanger (Bittanti and Piroddi; DaISy), spread, 0.885, 0.817, 0.829
   Rain and flow of the Wye (CEH Wallingford), spread, 0.771, 0.696, 0.765
   "Debutanizer, one input (Fortuna and others)", spread, 0.786, 0.412, 0.552
   PM2.5 at two stations (Zhang and others), spread, 0.569, 0.511, 0.516
   COVID-19 cases and deaths (NYC Health Department), spread, -10, -237, -23

No method predicts the late deaths, whose gain is far below that of the first waves.

- ``pipe``: seven runs of a heated pipe (University of Liège; van der Heijde and others, 2017).
  Without the flow, each run's delay is 0.98 to 1.18 times its reference. With it as the speed, the
  gain is 1.00 to 1.01. A run that was left out then has an RMSE of 0.13 to 0.64 K once its input
  has arrived, and 0.29 K in the median, against ridge's 1.9 to 9.0 K and 4.1 K.
- ``sewer``: with the flow as the speed, the RMSE on the last 30% is 0.91 times the best ridge's.

LS-OT on simulated series
-------------------------

Suite ``lsot``, with default settings and no window, with ``--seed 9``, which was not used to
design the model. It needs no ``DATA``. ``--repeats`` is 25, except for ``experiments`` (30), ``unrelated`` (50), and
``nuisances``, ``methods``, ``search`` and ``extensions`` (10). A coverage from so few samples has a standard error of
4 to 7 points, so the worst of many scenarios is below its true value.

.. csv-table:: Plain experiments, in ``tests/support/process_experiments.py`` (``experiments``)
   :header: Experiment, Known answer found, Coverage of the 95% interval

   a single step, 100%, 100%
   an analyzer that holds its value, 100%, 97%
   a resonance, 100%, 100%
   a seasonal input, 100%, 93%
   an integrator, 100%, 100%
   a control loop with setpoint steps, 93%, 87%
   a control loop with a fixed setpoint, 100%, 100%

The scenarios have 500 steps and a slope of 2. They cross three inputs (white, AR(1), and smooth
with fractional lags), six kinds of lag, and noise of 0.1, 0.3 and 1 times the signal. The baseline
is a distributed lag on the lags 0 to 12, with Newey-West intervals. Ratios are LS-OT's over the
baseline's, in geometric mean, and "worst" is the worst scenario, which a single sample can determine.

.. csv-table:: White noise (``scenarios``)
   :header: Lag, Slope RMSE ratio, Worst, Coverage of the 95% interval, Worst, Width ratio, Classified as varying

   none, 0.48, 0.78, 96%, 88%, 0.52, 0%
   fixed, 0.51, 0.83, 96%, 88%, 0.56, 0%
   narrow jitter, 0.28, 1.23, 96%, 84%, 0.29, 88%
   wide jitter, 0.23, 0.73, 97%, 92%, 0.27, 98%
   drift, 0.24, 0.79, 97%, 92%, 0.15, 100%
   jumps, 0.23, 0.57, 93%, 84%, 0.16, 100%
   **all**, **0.31**, 1.23, 96%, 84%, 0.29,

Under AR(0.9) noise of 0.3 and 1 times the signal, the RMSE ratio is 0.12, and 0.43 at worst. The
coverage is 95%, and 76% at worst (``autocorrelated``). With a white input and the larger noise, it is about 80% for a
drift or a wide jitter on other seeds too. For an impulse response that decays by a factor of
0.6 per step, the ratio is 0.67 at noise 0.3 and 0.83 at noise 1, with a coverage of 97%
(``impulse_responses``).

.. csv-table:: A drift on 1,000 steps at noise 0.3, by the filter's time constant: RMSE (``nuisances``)
   :header: Nuisance, "Gain in %, no filter", Time constant 2, Time constant 5, "Delay in steps, no filter", Time constant 2, Time constant 5

   none, 1.0, 1.2, 1.3, 0.16, 0.22, 0.31
   1% outliers, 1.1, 1.2, 1.5, 0.16, 0.23, 0.30
   a local level, 1.5, 2.5, 4.1, 0.16, 0.25, 0.39
   a gain that doubles, 1.0, 1.2, 1.2, 0.16, 0.24, 0.31
   all three, 2.0, 5.4, 3.8, 0.18, 0.28, 0.39

These are means over the three inputs, as is the lowest coverage of 87%. A local level absorbs the low
frequencies that identify the gain of a filtered input. The 5.4 is due to one sample in 30, whose gain is 37% too high.

The first two rows below follow the paper's Figures 4 and 5, whose lags deviate by several steps
and by about one. The paper gives no data or figures to match, only that OLS underestimates
the slope and LS-OT is closer. "Exact" and "Sinkhorn" are :ref:`its two solvers <lsot_paper>`.

.. csv-table:: The slope's mean / RMSE in % of the truth, on an AR(1) input (``methods``)
   :header: "Lag, noise", OLS, Best fixed lag, Distributed lag, Exact, Sinkhorn, Default

   "wide jitter, 0.1", 53 / 47.9, 68 / 32.7, 99 / 4.5, 96 / 5.0, 81 / 19.1, 100 / 0.4
   "narrow jitter, 0.1", 80 / 20.6, 87 / 13.4, 100 / 3.5, 99 / 2.4, 93 / 6.9, 100 / 0.5
   "narrow jitter, 1", 76 / 24.6, 85 / 15.4, 99 / 6.4, 131 / 31.2, 114 / 14.4, 98 / 8.4
   "drift, 0.3", 38 / 63.1, 62 / 38.5, 100 / 2.8, 99 / 6.7, 73 / 28.3, 100 / 1.0
   "jumps, 0.3", 44 / 56.4, 64 / 37.7, 98 / 5.0, 96 / 8.2, 78 / 23.7, 99 / 1.5
   "none, 1", 101 / 4.7, 101 / 4.7, 101 / 5.1, 136 / 35.9, 125 / 25.8, 101 / 4.7

- ``unrelated``: of nine kinds of independent series, which trend, grow, accumulate or share
  seasons, the false positive rate of a relation is 3% overall, and 10% for the worst kind.
- ``search``: a grid search over ``lam`` with ``TimeSeriesSplit(3)`` estimates within 10% of the slope in
  48 of 50 samples at noise 0.3. It prefers ``lam > 0`` in 39 of the 40 whose lag varies.
- ``extensions``: on 2,000 steps, in the worst sample, a drifting and a jumping feature at noise 0.2 get
  their slopes within 1.3% and their mean lags within 0.01 steps. A saturating curve under wide jitter
  at noise 0.1 gets its parameters within 1.6%.

LS-OT: speed
------------

Suite ``lsot``. All fits have an AR(1) input and no window, and include the intervals.

.. csv-table:: A fit on 5,000 steps against one dense ``ot.emd`` of that size (``speed``)
   :header: Lag, Fit, With ``plans_``, Dense plan, Dense plan / fit

   fixed, 0.2 s, 0.1 s, 3.6 s, 17
   wide jitter, 0.3 s, 0.5 s, 3.5 s, 11
   drift, 0.4 s, 0.5 s, 4.0 s, 9
   drift under AR(0.9) noise, 0.4 s, 0.4 s, 5.4 s, 13

.. csv-table:: By rows, under wide jitter (``scaling``)
   :header: Rows, Fit

   "1,000", 0.14 s
   "10,000", 0.48 s
   "100,000", 3.8 s
   "1,000,000", 83 s

On a million rows, the process takes 5.3 GB. A drift on 20,000 rows takes 1.0 s with a ``max_lag`` of 30, as with
one of 3,000.

.. csv-table:: By features, on 2,000 rows (``scaling``)
   :header: Features, One shared drift, A fixed lag each, A drifting or jumping lag each

   1, 0.15 s, 0.09 s, 0.22 s
   4, 0.25 s, 0.49 s, 1.1 s
   16, 0.58 s, 1.4 s, 5.5 s

Under drift, ``update`` raises the R² of one-step predictions from 0.43 to 0.89. It takes 2 to 3 ms for
a row, after a fit of 1,000 rows or of 100,000 (``online``).
