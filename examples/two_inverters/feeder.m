function mpc = feeder
% Two inverters feed one load over short cables, with no grid behind them.
mpc.version = '2';
mpc.baseMVA = 1;

% bus type Pd Qd Gs Bs area Vm Va baseKV zone Vmax Vmin
mpc.bus = [
  1 3 0   0   0 0 1 1 0 0.4 1 1.1 0.9;
  2 2 0   0   0 0 1 1 0 0.4 1 1.1 0.9;
  3 1 0.9 0.2 0 0 1 1 0 0.4 1 1.1 0.9;
];

% bus Pg Qg Qmax Qmin Vg mBase status Pmax Pmin
mpc.gen = [
  1 0.6 0 1 -1 1 1 1 1   0;
  2 0.3 0 1 -1 1 1 1 0.5 0;
];

% from to r x b rateA rateB rateC ratio angle status
mpc.branch = [
  1 3 0.01 0.03 0 0 0 0 0 0 1;
  2 3 0.02 0.05 0 0 0 0 0 0 1;
];
