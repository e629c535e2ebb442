<?xml version="1.0" encoding="UTF-8"?>
<TrackMate version="7.14.0">
  <Log>Written by spotlink.
Linker: lap (lengths in pixels)
  max_distance = 6.0</Log>
  <Model spatialunits="µm" timeunits="sec">
    <FeatureDeclarations>
      <SpotFeatures>
        <Feature feature="FRAME" name="Frame" shortname="Frame" dimension="NONE" isint="true" />
        <Feature feature="POSITION_T" name="T" shortname="T" dimension="TIME" isint="false" />
        <Feature feature="POSITION_X" name="X" shortname="X" dimension="POSITION" isint="false" />
        <Feature feature="POSITION_Y" name="Y" shortname="Y" dimension="POSITION" isint="false" />
        <Feature feature="POSITION_Z" name="Z" shortname="Z" dimension="POSITION" isint="false" />
        <Feature feature="RADIUS" name="Radius" shortname="Radius" dimension="LENGTH" isint="false" />
        <Feature feature="QUALITY" name="Quality" shortname="Quality" dimension="QUALITY" isint="false" />
        <Feature feature="VISIBILITY" name="Visibility" shortname="Visibility" dimension="NONE" isint="true" />
        <Feature feature="INTERPOLATED" name="Interpolated" shortname="Interpolated" dimension="NONE" isint="true" />
        <Feature feature="REGION" name="Region" shortname="Region" dimension="NONE" isint="true" />
      </SpotFeatures>
      <EdgeFeatures>
        <Feature feature="SPOT_SOURCE_ID" name="Source spot ID" shortname="Source spot ID" dimension="NONE" isint="true" />
        <Feature feature="SPOT_TARGET_ID" name="Target spot ID" shortname="Target spot ID" dimension="NONE" isint="true" />
        <Feature feature="LINK_COST" name="Edge cost" shortname="Edge cost" dimension="COST" isint="false" />
        <Feature feature="DIRECTIONAL_CHANGE_RATE" name="Directional change rate" shortname="Directional change rate" dimension="ANGLE_RATE" isint="false" />
        <Feature feature="SPEED" name="Speed" shortname="Speed" dimension="VELOCITY" isint="false" />
        <Feature feature="DISPLACEMENT" name="Displacement" shortname="Displacement" dimension="LENGTH" isint="false" />
        <Feature feature="EDGE_TIME" name="Edge time" shortname="Edge time" dimension="TIME" isint="false" />
        <Feature feature="EDGE_X_LOCATION" name="Edge X" shortname="Edge X" dimension="POSITION" isint="false" />
        <Feature feature="EDGE_Y_LOCATION" name="Edge Y" shortname="Edge Y" dimension="POSITION" isint="false" />
        <Feature feature="EDGE_Z_LOCATION" name="Edge Z" shortname="Edge Z" dimension="POSITION" isint="false" />
      </EdgeFeatures>
      <TrackFeatures>
        <Feature feature="TRACK_ID" name="Track ID" shortname="Track ID" dimension="NONE" isint="true" />
        <Feature feature="TRACK_INDEX" name="Track index" shortname="Track index" dimension="NONE" isint="true" />
        <Feature feature="NUMBER_SPOTS" name="Number of spots in track" shortname="N spots in track" dimension="NONE" isint="true" />
        <Feature feature="NUMBER_GAPS" name="Number of gaps" shortname="N gaps" dimension="NONE" isint="true" />
        <Feature feature="NUMBER_SPLITS" name="Number of split events" shortname="N split events" dimension="NONE" isint="true" />
        <Feature feature="NUMBER_MERGES" name="Number of merge events" shortname="N merge events" dimension="NONE" isint="true" />
        <Feature feature="NUMBER_COMPLEX" name="Number of complex points" shortname="N complex points" dimension="NONE" isint="true" />
        <Feature feature="LONGEST_GAP" name="Longest gap" shortname="Longest gap" dimension="NONE" isint="true" />
        <Feature feature="TRACK_DURATION" name="Track duration" shortname="Track duration" dimension="TIME" isint="false" />
        <Feature feature="TRACK_START" name="Track start" shortname="Track start" dimension="TIME" isint="false" />
        <Feature feature="TRACK_STOP" name="Track stop" shortname="Track stop" dimension="TIME" isint="false" />
        <Feature feature="TRACK_DISPLACEMENT" name="Track displacement" shortname="Track displacement" dimension="LENGTH" isint="false" />
        <Feature feature="TRACK_X_LOCATION" name="Track mean X" shortname="Track mean X" dimension="POSITION" isint="false" />
        <Feature feature="TRACK_Y_LOCATION" name="Track mean Y" shortname="Track mean Y" dimension="POSITION" isint="false" />
        <Feature feature="TRACK_Z_LOCATION" name="Track mean Z" shortname="Track mean Z" dimension="POSITION" isint="false" />
        <Feature feature="TRACK_MEAN_SPEED" name="Track mean speed" shortname="Track mean speed" dimension="VELOCITY" isint="false" />
        <Feature feature="TRACK_MAX_SPEED" name="Track max speed" shortname="Track max speed" dimension="VELOCITY" isint="false" />
        <Feature feature="TRACK_MIN_SPEED" name="Track min speed" shortname="Track min speed" dimension="VELOCITY" isint="false" />
        <Feature feature="TRACK_MEDIAN_SPEED" name="Track median speed" shortname="Track median speed" dimension="VELOCITY" isint="false" />
        <Feature feature="TRACK_STD_SPEED" name="Track std speed" shortname="Track std speed" dimension="VELOCITY" isint="false" />
        <Feature feature="TRACK_MEAN_QUALITY" name="Track mean quality" shortname="Track mean quality" dimension="QUALITY" isint="false" />
        <Feature feature="TOTAL_DISTANCE_TRAVELED" name="Total distance traveled" shortname="Total distance traveled" dimension="LENGTH" isint="false" />
        <Feature feature="MAX_DISTANCE_TRAVELED" name="Max distance traveled" shortname="Max distance traveled" dimension="LENGTH" isint="false" />
        <Feature feature="CONFINEMENT_RATIO" name="Confinement ratio" shortname="Confinement ratio" dimension="NONE" isint="false" />
        <Feature feature="MEAN_STRAIGHT_LINE_SPEED" name="Mean straight line speed" shortname="Mean straight line speed" dimension="VELOCITY" isint="false" />
        <Feature feature="LINEARITY_OF_FORWARD_PROGRESSION" name="Linearity of forward progression" shortname="Linearity of forward progression" dimension="NONE" isint="false" />
        <Feature feature="MEAN_DIRECTIONAL_CHANGE_RATE" name="Mean directional change rate" shortname="Mean directional change rate" dimension="ANGLE_RATE" isint="false" />
        <Feature feature="TRACK_CONFIDENCE" name="Track confidence" shortname="Track confidence" dimension="NONE" isint="false" />
      </TrackFeatures>
    </FeatureDeclarations>
    <AllSpots nspots="9">
      <SpotsInFrame frame="0">
        <Spot ID="10" FRAME="0" POSITION_T="0.0" POSITION_X="0.84" POSITION_Y="1.3" POSITION_Z="0.0" RADIUS="0.4" QUALITY="0.0" VISIBILITY="1" INTERPOLATED="0" REGION="0" name="ID10" />
        <Spot ID="20" FRAME="0" POSITION_T="0.0" POSITION_X="3.2800000000000002" POSITION_Y="0.6000000000000001" POSITION_Z="0.625" RADIUS="0.4" QUALITY="5.0" VISIBILITY="1" INTERPOLATED="0" REGION="0" name="ID20" />
      </SpotsInFrame>
      <SpotsInFrame frame="1">
        <Spot ID="11" FRAME="1" POSITION_T="0.05" POSITION_X="0.96" POSITION_Y="1.55" POSITION_Z="0.125" RADIUS="0.4" QUALITY="1.0" VISIBILITY="1" INTERPOLATED="0" REGION="0" name="ID11" />
        <Spot ID="21" FRAME="1" POSITION_T="0.05" POSITION_X="3.36" POSITION_Y="0.7000000000000001" POSITION_Z="0.75" RADIUS="0.4" QUALITY="6.0" VISIBILITY="1" INTERPOLATED="1" REGION="0" name="ID21" />
      </SpotsInFrame>
      <SpotsInFrame frame="2">
        <Spot ID="12" FRAME="2" POSITION_T="0.1" POSITION_X="1.2" POSITION_Y="1.2000000000000002" POSITION_Z="0.25" RADIUS="0.4" QUALITY="2.0" VISIBILITY="1" INTERPOLATED="0" REGION="0" name="ID12" />
        <Spot ID="13" FRAME="2" POSITION_T="0.1" POSITION_X="1.16" POSITION_Y="2.0" POSITION_Z="0.375" RADIUS="0.4" QUALITY="3.0" VISIBILITY="1" INTERPOLATED="0" REGION="0" name="ID13" />
        <Spot ID="30" FRAME="2" POSITION_T="0.1" POSITION_X="0.0" POSITION_Y="3.0" POSITION_Z="1.0" RADIUS="0.4" QUALITY="8.0" VISIBILITY="1" INTERPOLATED="0" REGION="0" name="ID30" />
      </SpotsInFrame>
      <SpotsInFrame frame="3">
        <Spot ID="14" FRAME="3" POSITION_T="0.15000000000000002" POSITION_X="1.44" POSITION_Y="1.7000000000000002" POSITION_Z="0.5" RADIUS="0.4" QUALITY="4.0" VISIBILITY="1" INTERPOLATED="0" REGION="0" name="ID14" />
      </SpotsInFrame>
      <SpotsInFrame frame="4" />
      <SpotsInFrame frame="5">
        <Spot ID="22" FRAME="5" POSITION_T="0.25" POSITION_X="3.84" POSITION_Y="0.8500000000000001" POSITION_Z="0.875" RADIUS="0.4" QUALITY="7.0" VISIBILITY="1" INTERPOLATED="0" REGION="0" name="ID22" />
      </SpotsInFrame>
    </AllSpots>
    <AllTracks>
      <Track name="Track_0" TRACK_ID="0" TRACK_CONFIDENCE="0.5" TRACK_INDEX="0" NUMBER_SPOTS="5" NUMBER_GAPS="0" NUMBER_SPLITS="1" NUMBER_MERGES="1" NUMBER_COMPLEX="0" LONGEST_GAP="0" TRACK_DURATION="0.15000000000000002" TRACK_START="0.0" TRACK_STOP="0.15000000000000002" TRACK_DISPLACEMENT="0.8774964387392122" TRACK_X_LOCATION="1.1199999999999999" TRACK_Y_LOCATION="1.55" TRACK_Z_LOCATION="0.25" TRACK_MEAN_SPEED="9.344781021820705" TRACK_MAX_SPEED="12.167168939404101" TRACK_MIN_SPEED="6.0835844697020525" TRACK_MEDIAN_SPEED="8.848163651289456" TRACK_STD_SPEED="2.362484829109898" TRACK_MEAN_QUALITY="2.0" TOTAL_DISTANCE_TRAVELED="2.336195255455177" MAX_DISTANCE_TRAVELED="0.8774964387392122" CONFINEMENT_RATIO="0.3756092033361499" MEAN_STRAIGHT_LINE_SPEED="5.849976258261414" LINEARITY_OF_FORWARD_PROGRESSION="0.6260153388935833" MEAN_DIRECTIONAL_CHANGE_RATE="28.101346397896968">
        <Edge SPOT_SOURCE_ID="10" SPOT_TARGET_ID="11" LINK_COST="-1.0" DIRECTIONAL_CHANGE_RATE="NaN" SPEED="6.0835844697020525" DISPLACEMENT="0.3041792234851026" EDGE_TIME="0.025" EDGE_X_LOCATION="0.8999999999999999" EDGE_Y_LOCATION="1.425" EDGE_Z_LOCATION="0.0625" />
        <Edge SPOT_SOURCE_ID="11" SPOT_TARGET_ID="12" LINK_COST="-1.0" DIRECTIONAL_CHANGE_RATE="37.9324237117777" SPEED="8.848163651289456" DISPLACEMENT="0.4424081825644728" EDGE_TIME="0.07500000000000001" EDGE_X_LOCATION="1.08" EDGE_Y_LOCATION="1.375" EDGE_Z_LOCATION="0.1875" />
        <Edge SPOT_SOURCE_ID="11" SPOT_TARGET_ID="13" LINK_COST="-1.0" DIRECTIONAL_CHANGE_RATE="1.0657876185575619" SPEED="11.04536101718726" DISPLACEMENT="0.552268050859363" EDGE_TIME="0.07500000000000001" EDGE_X_LOCATION="1.06" EDGE_Y_LOCATION="1.775" EDGE_Z_LOCATION="0.25" />
        <Edge SPOT_SOURCE_ID="12" SPOT_TARGET_ID="14" LINK_COST="-1.0" DIRECTIONAL_CHANGE_RATE="37.932423711777695" SPEED="12.167168939404101" DISPLACEMENT="0.6083584469702052" EDGE_TIME="0.125" EDGE_X_LOCATION="1.3199999999999998" EDGE_Y_LOCATION="1.4500000000000002" EDGE_Z_LOCATION="0.375" />
        <Edge SPOT_SOURCE_ID="13" SPOT_TARGET_ID="14" LINK_COST="-1.0" DIRECTIONAL_CHANGE_RATE="35.47475054947492" SPEED="8.579627031520655" DISPLACEMENT="0.42898135157603284" EDGE_TIME="0.125" EDGE_X_LOCATION="1.2999999999999998" EDGE_Y_LOCATION="1.85" EDGE_Z_LOCATION="0.4375" />
      </Track>
      <Track name="Track_1" TRACK_ID="1" TRACK_CONFIDENCE="1.0" TRACK_INDEX="1" NUMBER_SPOTS="3" NUMBER_GAPS="1" NUMBER_SPLITS="0" NUMBER_MERGES="0" NUMBER_COMPLEX="0" LONGEST_GAP="3" TRACK_DURATION="0.25" TRACK_START="0.0" TRACK_STOP="0.25" TRACK_DISPLACEMENT="0.6622688275919376" TRACK_X_LOCATION="3.4933333333333336" TRACK_Y_LOCATION="0.7166666666666668" TRACK_Z_LOCATION="0.75" TRACK_MEAN_SPEED="3.085037964626447" TRACK_MAX_SPEED="3.5791060336346523" TRACK_MIN_SPEED="2.590969895618241" TRACK_MEDIAN_SPEED="3.5791060336346523" TRACK_STD_SPEED="0.6987177639268907" TRACK_MEAN_QUALITY="6.0" TOTAL_DISTANCE_TRAVELED="0.697149280805381" MAX_DISTANCE_TRAVELED="0.6622688275919376" CONFINEMENT_RATIO="0.9499670240308535" MEAN_STRAIGHT_LINE_SPEED="2.6490753103677505" LINEARITY_OF_FORWARD_PROGRESSION="0.8586848332962135" MEAN_DIRECTIONAL_CHANGE_RATE="3.6562758033480396">
        <Edge SPOT_SOURCE_ID="20" SPOT_TARGET_ID="21" LINK_COST="-1.0" DIRECTIONAL_CHANGE_RATE="NaN" SPEED="3.5791060336346523" DISPLACEMENT="0.17895530168173263" EDGE_TIME="0.025" EDGE_X_LOCATION="3.3200000000000003" EDGE_Y_LOCATION="0.6500000000000001" EDGE_Z_LOCATION="0.6875" />
        <Edge SPOT_SOURCE_ID="21" SPOT_TARGET_ID="22" LINK_COST="-1.0" DIRECTIONAL_CHANGE_RATE="3.6562758033480396" SPEED="2.590969895618241" DISPLACEMENT="0.5181939791236483" EDGE_TIME="0.15" EDGE_X_LOCATION="3.5999999999999996" EDGE_Y_LOCATION="0.7750000000000001" EDGE_Z_LOCATION="0.8125" />
      </Track>
    </AllTracks>
    <FilteredTracks>
      <TrackID TRACK_ID="0" />
      <TrackID TRACK_ID="1" />
    </FilteredTracks>
  </Model>
  <Settings>
    <ImageData filename="" folder="" width="25" height="16" nslices="3" nframes="6" pixelwidth="0.16" pixelheight="0.2" voxeldepth="0.5" timeinterval="0.05" />
    <DetectorSettings DETECTOR_NAME="MANUAL_DETECTOR" RADIUS="0.4" />
    <TrackerSettings TRACKER_NAME="SPARSE_LAP_TRACKER" CUTOFF_PERCENTILE="0.9" ALTERNATIVE_LINKING_COST_FACTOR="1.05" BLOCKING_VALUE="Infinity">
      <Linking LINKING_MAX_DISTANCE="0.96">
        <FeaturePenalties />
      </Linking>
      <GapClosing ALLOW_GAP_CLOSING="true" MAX_FRAME_GAP="1" GAP_CLOSING_MAX_DISTANCE="0.96">
        <FeaturePenalties />
      </GapClosing>
      <TrackSplitting ALLOW_TRACK_SPLITTING="false" SPLITTING_MAX_DISTANCE="0.96">
        <FeaturePenalties />
      </TrackSplitting>
      <TrackMerging ALLOW_TRACK_MERGING="false" MERGING_MAX_DISTANCE="0.96">
        <FeaturePenalties />
      </TrackMerging>
    </TrackerSettings>
    <InitialSpotFilter feature="QUALITY" value="0.0" isabove="true" />
    <SpotFilterCollection />
    <TrackFilterCollection />
    <AnalyzerCollection>
      <SpotAnalyzers>
        <Analyzer key="Manual spot color" />
        <Analyzer key="Spot intensity" />
        <Analyzer key="Spot contrast and SNR" />
      </SpotAnalyzers>
      <EdgeAnalyzers>
        <Analyzer key="Directional change" />
        <Analyzer key="Edge speed" />
        <Analyzer key="Edge target" />
        <Analyzer key="Edge location" />
      </EdgeAnalyzers>
      <TrackAnalyzers>
        <Analyzer key="Branching analyzer" />
        <Analyzer key="Track duration" />
        <Analyzer key="Track index" />
        <Analyzer key="Track location" />
        <Analyzer key="Track speed" />
        <Analyzer key="Track quality" />
        <Analyzer key="Track motility analysis" />
      </TrackAnalyzers>
    </AnalyzerCollection>
  </Settings>
  <GUIState state="ConfigureViews" />
  <DisplaySettings>{"trackColorByType": "TRACKS", "trackColorByFeature": "TRACK_INDEX"}</DisplaySettings>
  <Spotlink version="1">{"settings": {"linker": {"name": "lap", "options": {"max_distance": 6.0}, "estimated": []}}, "columns": {"Spot": {"RADIUS": {"placeholder": true}, "INTERPOLATED": {"flag": true}, "REGION": {"labels": ["=cell 1"]}}, "Edge": {"LINK_COST": {"placeholder": true}}, "Track": {"TRACK_CONFIDENCE": {"name": "track_confidence"}}}, "lone_tracks": [], "ndim": 3, "has_pixel_size": true, "channel": 1}</Spotlink>
</TrackMate>
