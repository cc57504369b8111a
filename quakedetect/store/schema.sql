-- A catalog's store, with refinement.sql. Times are seconds since 1970, and days count from then too.

-- How the catalog was made: its settings, station metadata and model.
CREATE TABLE notes (key TEXT PRIMARY KEY, value NOT NULL);

-- The archive's index. A holding is one channel's extents in one file that touch one day;
-- its digest is that of its first extent, by which a file is known again under another name.
CREATE TABLE files (path BLOB PRIMARY KEY, stamp TEXT NOT NULL, problem TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE holdings (
    path BLOB, format TEXT, network TEXT, station TEXT, location TEXT, channel TEXT,
    day INTEGER, extents BLOB, digest INTEGER);
CREATE INDEX holdings_by_path ON holdings (path);
CREATE INDEX holdings_by_day ON holdings (network, station, day, digest);
-- What a file's headers say of its sensors, from `start` on. A position of 0, 0 is none.
CREATE TABLE sensors (
    path BLOB, network TEXT, station TEXT, location TEXT, channel TEXT, start REAL,
    latitude REAL, longitude REAL, elevation_m REAL, dip_deg REAL);
CREATE INDEX sensors_by_path ON sensors (path);

-- Work to do: spans to scan, and blocks whose events are to be made again.
CREATE TABLE pending (
    network TEXT, station TEXT, day INTEGER, start REAL, end REAL,
    PRIMARY KEY (network, station, day, start)) WITHOUT ROWID;
CREATE TABLE stale_blocks (block INTEGER PRIMARY KEY);

-- What scanning found. A page is a packed table of one kind ('picks' or 'triggers') for one station.
CREATE TABLE pages (kind TEXT, page INTEGER, network TEXT, station TEXT, n_listed INTEGER, rows BLOB);
CREATE UNIQUE INDEX pages_by_time ON pages (kind, page, network, station);
CREATE TABLE coverage (
    day INTEGER, network TEXT, station TEXT, location TEXT, channel TEXT, start REAL, end REAL, reason TEXT,
    PRIMARY KEY (day, network, station, location, channel, start, reason)) WITHOUT ROWID;

-- Events. One that is no longer found keeps its row, without a block, so that its id waits for it.
CREATE TABLE sites (site INTEGER PRIMARY KEY, network TEXT, station TEXT, node TEXT);
CREATE TABLE events (
    event INTEGER PRIMARY KEY, event_id TEXT UNIQUE, block INTEGER,
    preferred INTEGER, -- the number of an origin
    time REAL, -- that origin's
    end_time REAL, type TEXT, probability REAL, n_stations INTEGER, found_by TEXT, onsets BLOB,
    magnitude REAL, magnitude_type TEXT, magnitude_error REAL, n_magnitude_stations INTEGER,
    moment_magnitude REAL, station_magnitudes BLOB);
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_block ON events (block);
CREATE TABLE origins (
    event INTEGER, number INTEGER, -- from 1, in the order in which they were made
    time REAL, located_by TEXT, latitude REAL, longitude REAL, depth_km REAL,
    horizontal_error_km REAL, minor_error_km REAL, error_azimuth_deg REAL, depth_error_km REAL,
    time_error_s REAL, rms_s REAL, azimuthal_gap_deg REAL,
    distance_km REAL, distance_low_km REAL, distance_high_km REAL, flags TEXT,
    relative_horizontal_error_km REAL, relative_depth_error_km REAL, -- within a relocated cluster
    picks BLOB, fits BLOB,
    PRIMARY KEY (event, number)) WITHOUT ROWID;
-- An analyst's verdicts stand apart, where nothing automatic writes.
CREATE TABLE reviews (event INTEGER, reviewed_at REAL, verdict TEXT, type TEXT);

-- A day's revision rises whenever its rows change, which tells the outputs what to write again.
CREATE TABLE days (day INTEGER PRIMARY KEY, revision INTEGER NOT NULL);
-- The files in the folder that we wrote. No other is ever replaced or deleted.
CREATE TABLE outputs (name TEXT PRIMARY KEY, stamp TEXT, parts BLOB) WITHOUT ROWID;
